-- Removes events for good. Their IDs stay remembered, so a redelivery is a duplicate.
-- Arguments: `events` (job IDs); `status`, to spare an event that has moved on since it was listed.
-- Returns, for each: discarded, busy (a handler is running, its status changed, or it is listed
-- as dead while another handler has yet to run), or missing.

local function is_busy(event)
  for _, job in ipairs(jobs_of(event)) do
    local pending = job.state ~= 'dead' and not KEPT_IN[job.state]
    if job.state == 'running' or (pending and args.status == 'dead') then return true end
  end
  return args.status and status_of(event) ~= args.status
end

local results = {}
for n, id in ipairs(args.events) do
  local event = load(id)
  event = event and event_of(event)
  results[n] = not event and 'missing' or is_busy(event) and 'busy' or 'discarded'
  if results[n] == 'discarded' then
    count(event.source, 'discarded')
    forget(event)
  end
end
push_urgent()
return results
