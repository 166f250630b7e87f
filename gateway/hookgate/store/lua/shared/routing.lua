-- Giving an event a job for each handler that the newest release has for it.

local events, jobs = require('events'), require('jobs')
local lanes, releases = require('lanes'), require('releases')

local routing = {unhandled = {}, jobs_added = 0}

local function job_for(event, handler)
  for _, job in ipairs(event.jobs) do
    if job.handler == handler then return job end
  end
end

local function is_unstarted(event)
  for _, job in ipairs(event.jobs) do
    if job.steps or job.only or (job.state ~= 'queued' and job.state ~= 'waiting') then return false end
  end
  return true
end

-- The event's jobs whose handler the release does not route it to.
local function obsolete_jobs(event, release)
  local found, _, is_routed = {}, releases.match(release, event)
  for _, job in ipairs(event.jobs) do
    if job.handler and not is_routed[job.handler] and not lanes.is_for_endpoint(job) then found[#found + 1] = job end
  end
  return found
end

-- Whether a handler that is gone has done its work, which a new one may be there to do: if it was renamed.
function routing.may_repeat(event, release)
  for _, job in ipairs(obsolete_jobs(event, release)) do
    local step = job.steps and job.steps[#job.steps]
    if job.state == 'running' or (job.state == 'done' and not (step and step.outcome == 'replaced')) then return true end
  end
end

local function end_as_unhandled(event, job)
  jobs.move(event, job, 'unhandled')
  table.insert(routing.unhandled, event)
end

-- `router` is the job with no handler, if there is one: it becomes the first new handler's.
local function add_jobs(event, release, router, only, replayed)
  local added = 0
  for _, name in ipairs(releases.match_all(release, event)) do
    if (not only or only == name) and not job_for(event, name) then
      local job = added == 0 and router
      if job then
        job.handler, job.only = name, nil
        lanes.push(event, job, jobs.id(event, job))
      else
        job = jobs.add(event, name, replayed)
      end
      if replayed then job.since = require('sources').next_sequence(event.source) end
      added = added + 1
    end
  end
  event.release, routing.jobs_added = release.rank, routing.jobs_added + added
  events.touch(event)
  return added
end

-- New handlers take over the unfinished work of those that are gone, which were probably renamed.
local function replace(event, obsolete)
  for _, job in ipairs(obsolete) do
    if job.state ~= 'done' and job.state ~= 'running' then
      jobs.note(event, job, 'replaced')
      jobs.move(event, job, 'done')
      jobs.release_key(event, job)
    end
  end
end

-- For a job with no handler: an event's first, or one that a replay added to find new handlers.
function routing.route(event, job, release)
  local only, is_alone = job.only, not event.jobs[2]
  if not (is_alone or only) and routing.may_repeat(event, release) then
    jobs.remove(event, job)
  elseif add_jobs(event, release, job, only, job.replayed) == 0 then
    if is_alone then end_as_unhandled(event, job) else jobs.remove(event, job) end
  elseif not (is_alone or only) then
    replace(event, obsolete_jobs(event, release))
  end
end

local function lacks_a_handler(event, release)
  for _, name in ipairs((releases.match(release, event))) do
    if not job_for(event, name) then return true end
  end
end

-- For an event that another release routed. It is routed afresh if none of its jobs has started.
-- Otherwise only a job that `is_orphan`, as no live release has its handler, is handed over; and not
-- if another obsolete handler has run, since the new ones might then repeat its work.
-- A later release that is gone may only have crashed, so the jobs of handlers that it added stay.
function routing.update(event, release, is_orphan)
  if release.rank < event.release and not lacks_a_handler(event, release) then return end
  local obsolete = obsolete_jobs(event, release)
  if is_unstarted(event) then
    for _, job in ipairs(obsolete) do jobs.remove(event, job) end
    if add_jobs(event, release) == 0 and not event.jobs[1] then
      end_as_unhandled(event, jobs.add(event))
    end
  elseif is_orphan and not routing.may_repeat(event, release) then
    if add_jobs(event, release) > 0 then replace(event, obsolete) end
  end
end

return routing
