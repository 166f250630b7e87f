-- Removes events for good. Their IDs stay remembered, so a redelivery is a duplicate.
-- Returns, for each: discarded, missing, running, or changed (it has none of the request's statuses,
-- or it is listed as dead while another of its handlers has yet to run); or copied (the
-- archive may have it too, so it must be removed from both together).

local events, figures, jobs = require('events'), require('figures'), require('jobs')

local function verdict(event)
  if not request.with_archive and redis.call('SISMEMBER', keys.COPIED, event.name) == 1 then return 'copied' end
  local status, wanted = events.status_of(event), request.statuses
  for _, job in ipairs(event.jobs) do
    if job.state == 'running' and not request.even_running then return 'running' end
    if wanted and status == 'dead' and job.state ~= 'dead' and not events.ENDED[job.state] then
      return 'changed'
    end
  end
  for _, allowed in ipairs(wanted or {status}) do
    if allowed == status then return 'discarded' end
  end
  return 'changed'
end

-- A group of dead letters quotes one of their errors, which may be this event's.
local function forget_examples(event)
  for _, job in ipairs(event.jobs) do
    local text = job.cause and redis.call('HGET', keys.CAUSES, job.cause)
    if text then
      local facts = cjson.decode(text)
      facts.example = facts.cause
      redis.call('HSET', keys.CAUSES, job.cause, cjson.encode(facts))
    end
  end
end

for _, name in ipairs(request.archived) do
  local source = require('sources').get(name:sub(1, -34))
  figures.count(source.name, 'discarded')
  redis.call('UNLINK', keys.REPLY .. name)
  require('ids').set_fate(source, name, fates.DISCARDED)
end

local results = {}
jobs.fetch(request.jobs)
for n, id in ipairs(request.jobs) do
  local event = events.get((events.name_of(id)))
  results[n] = event and verdict(event) or 'missing'
  if results[n] == 'discarded' then
    figures.count(event.source, 'discarded')
    if request.erasing then forget_examples(event) end
    redis.call('SREM', keys.COPIED, event.name)
    require('removal').remove(event, fates.DISCARDED)
  end
end
return results
