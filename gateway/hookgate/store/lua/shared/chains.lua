-- A key, or a place under a handler's concurrency, would allow only one job for each round trip.
-- So a worker may claim a chain: a job that holds one, and `followers` that it runs after that job,
-- one at a time. As each ends, what it holds passes to the next.

local events, jobs = require('events'), require('jobs')

local chains = {}

-- `what` is 'key' or 'place'.
function chains.add(first_job, job, id, what)
  first_job.followers, job.follows = first_job.followers or {}, what
  table.insert(first_job.followers, id)
end

-- The first follower that its worker still has, and its ID. It leads the rest from now on.
function chains.heir(job)
  local ids = job.followers
  job.followers = nil
  for n, id in ipairs(ids) do
    local next_job, event = jobs.get(id)
    if next_job and next_job.follows and next_job.token == job.token then
      next_job.follows, next_job.followers = nil, ids[n + 1] and {unpack(ids, n + 1)} or nil
      events.touch(event)
      return next_job, id
    end
  end
end

return chains
