-- A gate lets one job at a time hold a key. Its waiters are kept in a line for each source and
-- class, oldest event first, and the lines take turns. A `latest` gate also remembers its entity's
-- last runs, so that one run can stand for the events that came before it began.

local clock, events, jobs = require('clock'), require('events'), require('jobs')
local lanes, sources = require('lanes'), require('sources')

local ENTITY_KEPT = 3600 -- seconds; forgetting a run costs one more fetch

local call = redis.call
local gates = {}
local admissions_left = 200 -- keeps one call short; a timer goes on from there

local function keep_entity(gate, seconds)
  local key = keys.ENTITY .. gate
  if call('TTL', key) < seconds then call('EXPIRE', key, math.ceil(seconds)) end
end

local function last_run(gate, outcome)
  local packed = call('HGET', keys.ENTITY .. gate, outcome)
  return packed and cmsgpack.unpack(packed)
end

function gates.remember_run(event, job, run, succeeded)
  run.began, run.event_id = job.began, event.id
  call('HSET', keys.ENTITY .. job.gate, succeeded and 'done' or 'failed', cmsgpack.pack(run))
  keep_entity(job.gate, ENTITY_KEPT)
end

-- A job needs no run of its own if one that began later has fetched its version.
local function collapse(event, job, run)
  if not (run and job.version) or run.began < (job.since or event.sequence) then return false end
  if (run.version or 0) < job.version then return false end
  jobs.note(event, job, 'collapsed', run.event_id)
  jobs.move(event, job, 'done')
  return true
end

-- Nobody will claim this source's jobs, so they must not keep a key from another source's.
local function is_stalled(source_name)
  local source = sources.get(source_name)
  return source.paused or not require('releases').newest(source_name)
end

-- The gate's lines in the order of their turns, those of stalled sources last; and its holder.
local function lines_of(gate)
  local fields, lines, holder = call('HGETALL', keys.GATE .. gate), {}, nil
  for n = 1, #fields, 2 do
    if fields[n] == 'holder' then
      holder = fields[n + 1]
    else
      lines[#lines + 1] = {name = fields[n], source_name = fields[n]:match('%S+'), turn = fields[n + 1] + 0}
    end
  end
  if lines[2] then
    for _, line in ipairs(lines) do line.order = line.turn + (is_stalled(line.source_name) and 1e15 or 0) end
    table.sort(lines, function(a, b) return a.order < b.order end)
  end
  return lines, holder
end

local function review_soon(gate) jobs.set_timer('gate ' .. gate, clock.now + clock.SECOND / 2) end

local function wait(event, job, gate)
  local id, line = jobs.move(event, job, 'waiting'), event.source .. ' ' .. lanes.class_of(job)
  job.waiters = gate .. ':' .. line
  call('ZADD', keys.WAITERS .. job.waiters, event.sequence, id)
  call('ZADD', keys.DEFERRED .. event.source, clock.unswept(job.queued_at or event.received), id)
  call('HSETNX', keys.GATE .. gate, line, '0')
end

-- Hands the key to the next waiter that needs a run, or else removes the gate.
local function admit(gate)
  local key, lines, run = keys.GATE .. gate, lines_of(gate), nil
  for position, line in ipairs(lines) do
    while true do
      if admissions_left == 0 then
        call('HSET', key, 'holder', '')
        return jobs.set_timer('gate ' .. gate, clock.now)
      end
      local id = call('ZPOPMIN', keys.WAITERS .. gate .. ':' .. line.name)[1]
      if not id then break end
      admissions_left = admissions_left - 1
      local job, event = jobs.get(id)
      if job and job.version and run == nil then run = last_run(gate, 'done') end
      if job and job.waiters and not collapse(event, job, run) then
        jobs.enqueue(event, job, true)
        job.holds = true
        local turn = line.turn
        for later = position + 1, #lines do
          turn = math.max(turn, lines[later].turn)
          if lines[later].source_name ~= line.source_name then review_soon(gate) end
        end
        return call('HSET', key, 'holder', id, line.name, turn + 1)
      end
    end
    call('HDEL', key, line.name)
  end
  call('UNLINK', key)
end

function gates.release(event, job)
  if not job.holds then return end
  local next_job, next_id
  if job.followers then next_job, next_id = require('chains').heir(job) end
  job.holds = nil
  if not next_job then return admit(job.gate) end
  next_job.holds = true
  call('HSET', keys.GATE .. job.gate, 'holder', next_id)
end

-- The first waiters behind a job that holds its key, unless other lines are to have their turns.
function gates.waiters_behind(event, job, count)
  local line, lines = event.source .. ' ' .. lanes.class_of(job), lines_of(job.gate)
  if lines[2] or not lines[1] or lines[1].name ~= line then return {} end
  return call('ZRANGE', keys.WAITERS .. job.gate .. ':' .. line, '0', count - 1)
end

-- For a follower that has not run: back in its line, it keeps its place.
function gates.wait_again(event, job)
  wait(event, job, job.gate)
  if call('HSETNX', keys.GATE .. job.gate, 'holder', '') == 1 then review_soon(job.gate) end
end

-- For a gate's timer: goes on admitting, or takes the key back from a job that nobody will claim.
function gates.review(gate)
  local lines, holder = lines_of(gate)
  local job, event = jobs.get(holder or '')
  if not (job and job.holds) then return holder and admit(gate) end
  for _, line in ipairs(lines) do
    if line.source_name ~= event.source and redis.call('EXISTS', keys.WAITERS .. gate .. ':' .. line.name) == 1 then
      if job.state ~= 'queued' or not is_stalled(event.source) or is_stalled(line.source_name) then
        return review_soon(gate)
      end
      wait(event, job, gate)
      return gates.release(event, job)
    end
  end
end

local function quiet_at(event, enter)
  local key = keys.ENTITY .. enter.gate
  local last = math.max(tonumber(call('HGET', key, 'last')) or 0, event.received)
  call('HSET', key, 'last', last)
  keep_entity(enter.gate, ENTITY_KEPT + enter.max_wait)
  return math.min(last + enter.debounce * clock.SECOND, event.received + enter.max_wait * clock.SECOND)
end

-- Returns go, waiting, collapsed, or shared and the failed run that stands for this job's.
function gates.enter(event, job, enter)
  local gate, quiet = enter.gate, 0
  if job.gate ~= gate then gates.release(event, job) end -- a deploy has changed its key
  job.gate, job.version = gate, enter.version
  events.touch(event)
  if not job.key then
    job.key = enter.key
    call('ZADD', keys.KEYED .. redis.sha1hex(job.key), event.received, event.name)
  end
  if enter.version then
    if collapse(event, job, last_run(gate, 'done')) then
      gates.release(event, job)
      return 'collapsed'
    end
    local run = last_run(gate, 'failed')
    if run and run.began > math.max(job.tried or 0, job.since or event.sequence)
      and (run.delay and enter.shares_delay or enter.shares_failure) then
      return 'shared', run
    end
    if enter.debounce then quiet = quiet_at(event, enter) end
  end
  if not job.holds and call('HSETNX', keys.GATE .. gate, 'holder', jobs.id(event, job)) == 0 then
    wait(event, job, gate)
    local holder = events.name_of(call('HGET', keys.GATE .. gate, 'holder'))
    if holder:sub(1, -34) ~= event.source then review_soon(gate) end
    return 'waiting'
  end
  job.holds = true
  if quiet > clock.now then
    jobs.schedule(event, job, 'waiting', quiet)
    return 'waiting'
  end
  if enter.version then job.began = sources.next_sequence(event.source) end
  return 'go'
end

return gates
