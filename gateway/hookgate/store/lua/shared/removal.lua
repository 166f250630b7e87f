-- Removing an event for good. Its ID stays remembered, with the reason if it was not old age.

local events, jobs = require('events'), require('jobs')

local removal = {}

function removal.remove(event, fate)
  for _, job in ipairs(event.jobs) do jobs.clear(event, job) end
  events.remove(event)
  if fate == fates.DISCARDED then redis.call('UNLINK', keys.REPLY .. event.name) end
  if fate then require('ids').set_fate(require('sources').get(event.source), event.name, fate) end
end

return removal
