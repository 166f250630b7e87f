-- Pauses or resumes a source. Arguments: `source`, `paused`. Returns: 1 if that changed anything.

if not args.paused then
  wake_workers()
  return call('SREM', PAUSED, args.source)
end
local changed = call('SADD', PAUSED, args.source)
-- Jobs that were handed a place under a limit are at the front. Other sources may need it.
for _, id in ipairs(call('LRANGE', QUEUE .. args.source, '0', '499')) do
  local job = load(id)
  if job and job.state == 'queued' then
    release(job, function(gate) return gate.kind ~= 'limit' end)
  end
end
push_urgent()
return changed
