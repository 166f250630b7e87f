-- An event has a job for each of its handlers. `move` is the one way that a job's state changes.

local clock, events, lanes = require('clock'), require('events'), require('lanes')
local rq, writes = require('rq'), require('writes')

local STEPS_KEPT = 50
local MAX_CAUSES = 500

local call, ENDED = redis.call, events.ENDED
local jobs, names, numbers = {}, {}, {}

-- Lua writes a number as a float would be, which is slow.
local suffixes = setmetatable({}, {__index = function(known, number)
  known[number] = '-' .. number
  return known[number]
end})

local function id_of(event, job)
  return job.number and event.name .. suffixes[job.number] or event.name
end

jobs.id = id_of

function jobs.fetch(ids)
  local wanted = {}
  for n = 1, #ids do
    local id = ids[n]
    if not names[id] then names[id], numbers[id] = events.name_of(id) end
    wanted[n] = names[id]
  end
  events.fetch(wanted)
end

local function numbered(event, number)
  local all = event.jobs
  local job = all[(number or 0) + 1] -- where it is, unless one has been removed
  if job and job.number == number then return job end
  for n = 1, #all do
    job = all[n]
    if job.number == number then return job end
  end
end

-- The job with this ID, and its event.
function jobs.get(id)
  if not names[id] then jobs.fetch({id}) end
  local event = events.get(names[id])
  return event and numbered(event, numbers[id]), event
end

function jobs.add_step(event, job, step)
  local steps = job.steps
  if not steps then job.steps = {step} else steps[#steps + 1] = step end
  if steps and #steps > STEPS_KEPT then table.remove(steps, 1) end
  events.touch(event)
end

-- A step in the job's history that was no attempt.
function jobs.note(event, job, outcome, detail)
  local step = records.step
  step.at, step.outcome, step.detail = clock.now, outcome, detail or ''
  jobs.add_step(event, job, step)
end

-- Takes a job out of whatever its state put it in.
local function leave(event, job, id)
  local state = job.state
  if state == 'running' then
    writes.add('ZREM', keys.RUNNING .. event.source, id .. ':' .. job.token)
    if job.counted or job.rated then require('limits').release(event, job, id) end
    job.follows = nil
  elseif state == 'retrying' or state == 'waiting' then
    call('ZREM', keys.SCHEDULED .. event.source, id)
    if job.waiters then
      call('ZREM', keys.DEFERRED .. event.source, id)
      call('ZREM', keys.WAITERS .. job.waiters, id)
    end
    job.waiters, job.due, job.attempts_left = nil
  elseif state == 'dead' then
    call('ZREM', keys.FAILED .. event.source, id)
    call('ZREM', keys.DEAD .. job.cause, id)
    call('UNLINK', keys.RESULTS .. id)
    if call('EXISTS', keys.DEAD .. job.cause) == 0 then call('HDEL', keys.CAUSES, job.cause) end
    job.cause = nil
  end
end

-- Returns the job's ID.
function jobs.move(event, job, state)
  local id, old = id_of(event, job), job.state
  if old ~= 'queued' then leave(event, job, id) end
  job.state = state
  events.touch(event)
  if ENDED[state] then
    rq.delete(id)
    job.queued_at, job.replayed, job.only, job.failing_since, job.awaited, job.askers = nil
  elseif state == 'running' then -- RQ sees that in its registry; scored so that it never sweeps it
    writes.add('ZADD', keys.RUNNING .. event.source, 'inf', id .. ':' .. job.token)
  elseif state == 'queued' and old ~= 'waiting' and old ~= 'retrying' then
    writes.flush_unlinks()
    rq.create(event.source, id)
  else
    rq.set_status(id, state)
  end
  return id
end

function jobs.enqueue(event, job, at_front)
  if job.follows == 'key' then return require('gates').wait_again(event, job) end
  job.queued_at = at_front and job.queued_at or not at_front and clock.now or nil
  lanes.push(event, job, jobs.move(event, job, 'queued'), at_front)
end

function jobs.add(event, handler, replayed)
  local number = event.jobs[1] and #event.jobs
  while numbered(event, number) do number = number + 1 end
  local job = {state = 'done', number = number, handler = handler, replayed = replayed}
  table.insert(event.jobs, job)
  job.queued_at = replayed and clock.now or nil
  lanes.push(event, job, jobs.move(event, job, 'queued'))
  return job
end

function jobs.release_key(event, job)
  if job.gate then require('gates').release(event, job) end
end

-- Removes all that Redis holds of a job outside its event's record.
function jobs.clear(event, job)
  local id = id_of(event, job)
  if not ENDED[job.state] then jobs.move(event, job, 'done') end
  jobs.release_key(event, job)
  if job.has_details then writes.unlink(keys.DETAILS .. id) end
  if job.key then writes.add('ZREM', keys.KEYED .. redis.sha1hex(job.key), event.name) end
end

function jobs.remove(event, job)
  jobs.clear(event, job)
  for n, other in ipairs(event.jobs) do
    if other == job then table.remove(event.jobs, n) break end
  end
end

function jobs.set_timer(name, time) call('ZADD', keys.TIMERS, 'LT', time, name) end

function jobs.schedule(event, job, state, time)
  local id = jobs.move(event, job, state)
  job.due = math.floor(time)
  call('ZADD', keys.SCHEDULED .. event.source, string.format('%.6f', time / clock.SECOND), id)
  jobs.set_timer('source ' .. event.source, job.due)
end

function jobs.dead_letter(event, job, death)
  local handler, cause = job.handler or '', death.cause
  local function digest() return redis.sha1hex(event.source .. '\n' .. handler .. '\n' .. cause) end
  if call('HLEN', keys.CAUSES) >= MAX_CAUSES and call('HEXISTS', keys.CAUSES, digest()) == 0 then
    cause = 'other errors'
  end
  local id = jobs.move(event, job, 'dead')
  job.cause, job.rejected, job.queued_at, job.awaited, job.askers = digest(), death.rejected
  call('HSET', keys.CAUSES, job.cause,
    cjson.encode({source = event.source, handler = handler, cause = cause, example = death.error}))
  call('ZADD', keys.DEAD .. job.cause, clock.now, id)
  call('ZADD', keys.FAILED .. event.source, clock.unswept(clock.now), id)
  rq.describe_failure(id, event, job)
end

-- Queues a job again with fresh attempts. `why`, and any `actor`, go into its history.
function jobs.run_again(event, job, why, actor)
  job.attempts, job.postponed, job.failing_since, job.rejected, job.crashes, job.suspect, job.lone_crashes = nil
  job.since, job.replayed = require('sources').next_sequence(event.source), why ~= 'redelivered' or nil
  jobs.note(event, job, why, actor)
  jobs.enqueue(event, job)
end

-- RQ's scheduler and its requeue move a job to its source's queue, with no change of our state.
function jobs.was_moved_by_rq(event, job)
  local registry = job.state == 'dead' and keys.FAILED or job.due and keys.SCHEDULED
  return registry and not call('ZSCORE', registry .. event.source, id_of(event, job))
end

return jobs
