-- Pauses or resumes a source. Arguments: `source`, `paused`. Returns: 1 if that changed anything.

if not args.paused then
  wake_workers()
  return call('SREM', PAUSED, args.source)
end
local changed = call('SADD', PAUSED, args.source)
vacate_limits(args.source)
push_urgent()
return changed
