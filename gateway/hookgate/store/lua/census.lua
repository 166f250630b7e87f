-- Counts one source's events by status, and finds its longest wait. Writes nothing.
-- Arguments: `source`.
-- Returns: queued, running, retrying, done, dead, unhandled; whether it is paused; and when the job
-- that has waited longest was put on its queue, or ''.

local LOOKS = 100 -- the longest wait is near the front of one of the places below
local source, types = args.source, call('SMEMBERS', TYPES .. args.source)

local function total(status)
  local sum = 0
  for _, type in ipairs(types) do
    sum = sum + call('ZCARD', INDEX .. source .. ':' .. status .. ':' .. type)
  end
  return sum
end

local running, counted = 0, {}
for _, entry in ipairs(call('ZRANGE', RUNNING .. source, '0', '-1')) do
  local job = load(entry:match('^[^:]*'))
  local event = job and job.state == 'running' and event_of(job)
  if event and not counted[event.id] and status_of(event) == 'queued' then
    running, counted[event.id] = running + 1, true
  end
end

-- Not the time received: an old event that was just replayed or retried has not been waiting.
local earliest
local function look(ids)
  for _, id in ipairs(ids) do
    local f = call('HMGET', JOB .. id, 'state', 'enqueued_at')
    if (f[1] == 'queued' or f[1] == 'waiting') and not (earliest and earliest < f[2]) then
      earliest = f[2]
    end
  end
end
look(call('LRANGE', QUEUE .. source, '0', int(LOOKS)))
look(call('LRANGE', SUSPECTS .. source, '0', int(LOOKS)))
look(call('ZRANGE', DEFERRED .. source, '0', int(LOOKS)))
for _, type in ipairs(types) do
  look(call('ZRANGE', INDEX .. source .. ':queued:' .. type, '0', int(LOOKS / #types)))
end

return {
  total('queued') - running, running, total('retrying'), total('done'), total('dead'),
  total('unhandled'), call('SISMEMBER', PAUSED, source), earliest or '',
}
