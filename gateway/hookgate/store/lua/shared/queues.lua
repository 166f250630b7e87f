-- Where a job goes next: a queue, the schedule, or the dead letters.

local CRASHES_BEFORE_ALONE = 2
local MAX_CAUSES = 500

local function push(command, list, id)
  if call(command, list, id) == 1 then wake_workers() end
end

local function list_for(job)
  return ((job.crashes or 0) >= CRASHES_BEFORE_ALONE and SUSPECTS or QUEUE) .. job.source
end

-- RQ's scheduler may have moved a job to its queue, without a change of our state.
local function is_ready(job)
  if job.state ~= 'retrying' and job.state ~= 'waiting' then return job.state == 'queued' end
  return not (call('ZSCORE', SCHEDULED .. job.source, job.id)
    or call('ZSCORE', DEFERRED .. job.source, job.id))
end

-- Jobs that go to the front are pushed together, so that they keep the order they came in.
local urgent = {}

local function push_urgent()
  if #urgent == 0 then return end
  table.sort(urgent, function(a, b)
    return a.received > b.received or (a.received == b.received and a.id > b.id)
  end)
  for _, job in ipairs(urgent) do push('LPUSH', list_for(job), job.id) end
  urgent = {}
end

local function enqueue(job, at_front)
  move(job, 'queued', 'enqueued_at', stamp)
  if at_front then urgent[#urgent + 1] = job else push('RPUSH', list_for(job), job.id) end
end

local function schedule(job, state, time)
  move(job, state)
  call('ZADD', SCHEDULED .. job.source, string.format('%.6f', time / SECOND), job.id)
  call('ZADD', TIMERS, 'LT', int(time), job.source)
end

-- `death` has `cause` (what dead letters are grouped by), `error`, `rejected`, and `result`:
-- the fields of RQ's failure record.
local function dead_letter(job, death)
  local handler, cause = job.handler or '', death.cause
  local function digest() return redis.sha1hex(job.source .. '\n' .. handler .. '\n' .. cause) end
  if call('HLEN', CAUSES) >= MAX_CAUSES and call('HEXISTS', CAUSES, digest()) == 0 then
    cause = 'other errors'
  end
  local id = event_of(job).delivery
  local description = describe(table.concat({job.source, job.type, id, handler}, ' '))
  move(job, 'dead', 'cause', digest(), 'ended_at', stamp, 'description', description)
  if death.rejected then call('HSET', job.key, 'rejected', '1') end
  call('HSET', CAUSES, digest(),
    cjson.encode({source = job.source, handler = handler, cause = cause, example = death.error}))
  call('ZADD', DEAD .. digest(), int(now), job.id)
  call('ZADD', FAILED .. job.source, ended, job.id)
  if death.result then call('XADD', RESULTS .. job.id, 'MAXLEN', '3', '*', unpack(death.result)) end
end

local function refresh(job, why)
  call('HDEL', job.key, 'attempts', 'postponed', 'rejected', 'crashes', 'lone_crashes')
  job.crashes = nil
  call('HSET', job.key, 'since', int(now))
  note(job, why)
end

local function add_sibling(event, handler)
  if not event.siblings then call('HSET', event.key, 'overall', LISTED_AS[event.state]) end
  event.siblings = call('HINCRBY', event.key, 'siblings', '1')
  local id = event.id .. '-' .. event.siblings
  create(id, event.source, event.source .. ' ' .. event.type .. ' ' .. handler, 'event', event.id,
    'handler', handler, 'received', event.received, 'type', event.type)
  call('HINCRBY', event.key, 'n_queued', '1')
  restate(event)
  return load(id)
end

-- Runs again the jobs that `chosen` picks among those that have ended. Handlers may have been added
-- since the event was routed, so on a replay a sibling with no handler has a worker route it anew:
-- to every handler, or only to `only`. Not on a redelivery: a renamed handler would run twice.
local function run_again(event, why, chosen, only)
  local again, router = {}, nil
  for _, job in ipairs(jobs_of(event)) do
    if job.handler == '' then
      router = job
    elseif LISTED_AS[job.state] ~= 'queued' and chosen(job) then
      again[#again + 1] = job
    end
  end
  if event.handler and why == 'replayed' then
    if not router then
      router = add_sibling(event, '')
      push('RPUSH', QUEUE .. event.source, router.id)
    elseif LISTED_AS[router.state] ~= 'queued' then
      enqueue(router)
    end
    call('HSET', router.key, 'only', only or '')
  end
  for _, job in ipairs(again) do
    refresh(job, why)
    enqueue(job)
  end
  return #again > 0
end
