-- Runs events again, with fresh attempts.
-- Arguments: `events` (job IDs); `all` to include handlers that succeeded; `handler` for one alone.
-- Returns, for each: replayed, busy (it is queued or running already), or missing.

local function chosen(job)
  if args.handler and job.handler then return job.handler == args.handler end
  return args.all or job.state ~= 'done'
end

local results = {}
for n, id in ipairs(args.events) do
  local event = load(id)
  event = event and event_of(event)
  if not event then
    results[n] = 'missing'
  elseif status_of(event) == 'queued' then
    results[n] = 'busy'
  else
    run_again(event, 'replayed', chosen, args.handler)
    results[n] = 'replayed'
  end
end
return results
