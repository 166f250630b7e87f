-- A sender may wait for what a `reply` handler returns. That job is `awaited` until the sender's
-- limit, and so has a lane ahead of all others. Its `askers` are the requests that wait for it.

local clock, events, jobs = require('clock'), require('events'), require('jobs')
local lanes, releases = require('lanes'), require('releases')

local REPLY_KEPT, MAILBOX_KEPT = 86400, 30 -- seconds
local MOST_ASKERS = 16

local replies = {}

local function post(mailbox, receipt, packed)
  redis.call('RPUSH', keys.MAILBOX .. mailbox, receipt .. ' ' .. packed)
  redis.call('EXPIRE', keys.MAILBOX .. mailbox, MAILBOX_KEPT)
end

local function ask(job, entry, receipt)
  job.awaited, job.askers = clock.now + math.floor(entry.wait * clock.SECOND), job.askers or {}
  table.insert(job.askers, {entry.mailbox, receipt})
  if job.askers[MOST_ASKERS + 1] then table.remove(job.askers, 1) end
end

-- For a new event. Returns whether it has a `reply` handler that a live worker could run now.
function replies.route(event, router_job, entry)
  local release = releases.newest(event.source)
  local handler = release and release.rank > 0 and releases.replier(release, event)
  if not handler or require('sources').is_paused(event.source, event.tenant) then return false end
  local job = router_job
  if releases.match(release, event)[2] then -- the others are routed in their turn, to keep their order
    lanes.push(event, router_job, event.name)
    job = {state = 'queued', number = 1}
    table.insert(event.jobs, job)
    require('rq').create(event.source, jobs.id(event, job))
  end
  job.handler, event.release = handler, release.rank
  ask(job, entry, event.receipt)
  lanes.push(event, job, jobs.id(event, job))
  return true
end

-- For a duplicate. Returns whether it will get the original's reply.
function replies.again(name, entry, receipt)
  local packed, event = redis.call('GET', keys.REPLY .. name), events.get(name)
  if packed then
    post(entry.mailbox, receipt, packed)
    return true
  end
  for _, job in ipairs(event and event.jobs or {}) do
    if job.awaited and releases.newest(event.source) then
      ask(job, entry, receipt)
      events.touch(event)
      return true
    end
  end
end

-- For an attempt that has ended. With nothing `packed`, the askers give the sender its usual reply.
function replies.answer(event, job, packed)
  if packed then redis.call('SET', keys.REPLY .. event.name, packed, 'NX', 'EX', REPLY_KEPT) end
  for _, asker in ipairs(job.askers or {}) do post(asker[1], asker[2], packed or '') end
  job.awaited, job.askers = nil, nil
end

return replies
