-- Runs events again, with fresh attempts, in a class of their own that takes turns with new ones.
-- Returns, for each: replayed; unrouted (only a new handler could run, and no release is live to
-- say); idle (no handler has anything to run); busy (it is queued or running already); or missing.
-- An event from the archive is put back into Redis only if it has something to run.

local events, jobs, releases = require('events'), require('jobs'), require('releases')

local function is_chosen(job)
  if job.state == 'queued' or job.state == 'waiting' or job.state == 'running' then return false end
  if request.handler and job.handler then return job.handler == request.handler end
  return request.all or job.state ~= 'done'
end

local function verdict(event, release)
  local status, has_job = events.status_of(event), {}
  if status == 'queued' or status == 'running' then return 'busy' end
  for _, job in ipairs(event.jobs) do
    if is_chosen(job) and (job.state ~= 'unhandled' or not release) then return 'replayed' end
    has_job[job.handler or ''] = true
  end
  if not release then return 'unrouted' end
  if not request.handler and require('routing').may_repeat(event, release) then return 'idle' end
  for _, name in ipairs(releases.match_all(release, event)) do
    if not has_job[name] and (request.handler or name) == name then return 'replayed' end
  end
  return 'idle'
end

-- Handlers may have been added since, so a job with no handler has the event routed again.
local function replay(event, release)
  local router_job, is_noted
  for _, job in ipairs(event.jobs) do
    if is_chosen(job) then
      jobs.run_again(event, job, 'replayed', request.actor)
      is_noted = true
    end
    if not job.handler then router_job = job end
  end
  router_job = router_job or jobs.add(event, nil, true)
  if not is_noted then jobs.note(event, router_job, 'replayed', request.actor) end
  router_job.only = request.handler
  if release and router_job.state == 'queued' then require('routing').route(event, router_job, release) end
end

local results = {}
jobs.fetch(request.jobs)
for n, id in ipairs(request.jobs) do
  local name = events.name_of(id)
  local copy = not events.get(name) and request.copies[name]
  local event = events.get(name) or copy and require('archive/copies').read(copy)
  local source = event and require('sources').get(event.source)
  -- A paused source is routed once it resumes, by the release that is the newest then.
  local release = source and not source.paused and releases.newest(event.source)
  results[n] = event and verdict(event, release) or 'missing'
  if (results[n] == 'replayed' or results[n] == 'unrouted') and not request.dry_run then
    if copy then require('archive/copies').restore(event, copy, true) end
    replay(event, release)
  end
end
if not request.dry_run then require('stock').feed() end
return results
