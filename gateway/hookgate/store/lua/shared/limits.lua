-- Concurrency and rates, across all workers. They are checked as jobs are claimed, so a job that must
-- wait stays in its lane, keeps its turn, and holds nothing. A scope is what a limit applies to: a
-- handler, or a handler's lane.
--
-- A destination that keeps failing is down: it gets one request at a time until one goes through.

local clock, writes = require('clock'), require('writes')

local FAILURES_WHEN_DOWN = 3
local SHORTEST_PAUSE, LONGEST_PAUSE = 0.05 * clock.SECOND, 30 * clock.SECOND -- between probes

local KEPT_AFTER_WINDOW = 60 * clock.SECOND

local call = redis.call
local limits, rooms, openings, freed, outages = {}, {}, {}, {}, {}

function limits.scope_of_lane(source_name, handler, tenant) return handler .. '\n' .. source_name .. ' ' .. tenant end

local function outage_of(scope)
  if outages[scope] == nil then
    local packed = call('HGET', keys.OUTAGES, scope)
    outages[scope] = packed and cmsgpack.unpack(packed)
  end
  return outages[scope]
end

local function measure(scope, handler_limits)
  local concurrency, room = handler_limits.concurrency, math.huge
  local outage = handler_limits.is_destination and concurrency and outage_of(scope)
  if outage and outage.is_down then
    concurrency = 1
    if clock.now < outage.probe_at and outage.probe_at <= clock.now + LONGEST_PAUSE then
      return 0, outage.probe_at
    end
  end
  if concurrency then room = concurrency - call('SCARD', keys.RUNS .. scope) end
  if not handler_limits.starts then return room end
  local key, window = keys.STARTS .. scope, handler_limits.window
  call('ZREMRANGEBYSCORE', key, '-inf', clock.now - window)
  local oldest = tonumber(call('ZRANGE', key, '0', '0', 'WITHSCORES')[2]) or clock.now
  return math.min(room, handler_limits.starts - call('ZCARD', key)), oldest + window
end

-- How many more jobs may start now; and when time alone may make more room, if it can.
function limits.room(scope, handler_limits)
  if not rooms[scope] then rooms[scope], openings[scope] = measure(scope, handler_limits) end
  return rooms[scope], openings[scope]
end

function limits.take(job, id, scope, handler_limits)
  rooms[scope] = rooms[scope] - 1
  if handler_limits.concurrency then
    job.counted, freed[scope] = {scope, unpack(job.counted or {})}, (freed[scope] or 0) - 1
    call('SADD', keys.RUNS .. scope, id)
  end
  if handler_limits.starts then
    job.rated = {scope, unpack(job.rated or {})}
    call('ZADD', keys.STARTS .. scope, clock.now, id .. ':' .. job.token)
    -- A timer removes it, not a TTL, which would let Redis evict it.
    call('ZADD', keys.TIMERS, 'GT', clock.now + handler_limits.window + KEPT_AFTER_WINDOW, 'starts ' .. scope)
  end
end

-- For a job that is no longer running. Its start goes on counting against the rates.
function limits.release(event, job, id)
  local next_job, next_id
  if job.followers then next_job, next_id = require('chains').heir(job) end
  for _, scope in ipairs(job.counted or {}) do
    call('SREM', keys.RUNS .. scope, id)
    if next_job then
      call('SADD', keys.RUNS .. scope, next_id)
    elseif scope == job.handler then
      freed[scope] = (freed[scope] or 0) + 1
    end
  end
  if next_job then next_job.counted = job.counted end
  job.counted, job.rated = nil, nil
  if event.tenant ~= '' and not next_job then require('lanes').unpark(event.source, event.tenant) end
end

-- A start is counted at the claim. This moves it to when the handler began, or takes it back.
function limits.correct_start(scopes, member, began)
  for _, scope in ipairs(scopes) do
    local key = keys.STARTS .. scope
    if began then call('ZADD', key, 'XX', 'GT', began, member) else call('ZREM', key, member) end
  end
end

-- The pause between probes grows with the length of the outage.
function limits.note_forward(scope, is_down)
  local outage = outage_of(scope)
  if is_down then
    outage = outage or {failures = 0, since = clock.now}
    local pause = math.min(math.max((clock.now - outage.since) / 4, SHORTEST_PAUSE), LONGEST_PAUSE)
    outage.failures, outage.probe_at = outage.failures + 1, math.floor(clock.now + pause)
    outage.is_down = outage.failures >= FAILURES_WHEN_DOWN
    call('HSET', keys.OUTAGES, scope, cmsgpack.pack(outage))
  elseif outage then
    call('HDEL', keys.OUTAGES, scope)
  end
  outages[scope] = is_down and outage
end

-- A place that this worker did not take again may be what another is waiting for.
function limits.save()
  for scope, places in pairs(freed) do
    freed[scope] = nil
    if places > 0 then writes.wake_workers() end
  end
end

return limits
