-- Undoes what RQ's own tools do behind our back, for some of the sources that have live events.
-- Returns: the cursor to go on from.

local clock, events, jobs = require('clock'), require('events'), require('jobs')
local lanes, rq, sources = require('lanes'), require('rq'), require('sources')

local SOURCES_AT_ONCE, EVENTS_AT_ONCE = 25, 100

local call, looks_left = redis.call, 1000

-- RQ scores its own failures -1: a stock worker could not even start the job, or lost its fork.
local function adopt_failures(source_name)
  local failed = keys.FAILED .. source_name
  for _, id in ipairs(call('ZRANGE', failed, '-1', '-1', 'BYSCORE', 'LIMIT', '0', '50')) do
    local job, event = jobs.get(id)
    if job and job.state == 'dead' then
      call('ZADD', failed, clock.unswept(clock.now), id)
    elseif job and (job.state == 'queued' or jobs.was_moved_by_rq(event, job)) then
      local text = 'An RQ worker could not run this job; its traceback is in the RQ dashboard.'
      jobs.note(event, job, 'failed', text)
      jobs.dead_letter(event, job, {cause = 'RQ could not run the job', error = text})
      jobs.release_key(event, job)
    elseif not job or job.state ~= 'running' then
      call('ZREM', failed, id)
      if job and not events.ENDED[job.state] then rq.set_status(id, job.state) else rq.delete(id) end
    end
  end
end

-- RQ's requeue and its scheduler add to the source's queue, and give it no turn.
local function find_requeued(source_name)
  local flow = lanes.flow(source_name, 'fresh', '')
  local lane = lanes.lane(flow, '')
  lane.needs_turn = call('EXISTS', lane.key) == 1 and not call('ZSCORE', keys.TENANT_TURNS .. flow.name, '')
end

-- A stock worker that is killed just after popping a job drops it, and `rq empty` drops them all.
-- A job that is queued twice still runs once.
local function requeue_dropped(source_name)
  for _, event_type in ipairs(call('SMEMBERS', keys.TYPES .. source_name)) do
    for _, status in ipairs(looks_left > 0 and {'queued', 'retrying'} or {}) do
      local index = keys.INDEX .. source_name .. ':' .. status .. ':' .. event_type
      local names = call('ZRANGE', index, '0', EVENTS_AT_ONCE - 1)
      looks_left = looks_left - #names
      events.fetch(names)
      for _, name in ipairs(names) do
        local event = events.get(name)
        if not event then call('ZREM', index, name) end
        local is_parked = event and call('EXISTS', keys.PARKED .. source_name .. ':' .. event.tenant) == 1
        for _, job in ipairs(event and not is_parked and event.jobs or {}) do
          if job.state == 'queued' or (job.due and jobs.was_moved_by_rq(event, job)) then
            jobs.enqueue(event, job)
          end
        end
      end
    end
  end
end

local function sources_with_lanes()
  local found = {}
  for _, flow in ipairs(lanes.listed_flows(-1)) do
    local name = flow.name
    if not found[flow.source_name] then -- a stock worker empties a queue, and leaves its turn
      found[flow.source_name] = flow.handler ~= '' or flow.class ~= 'fresh'
        or call('ZCARD', keys.TENANT_TURNS .. name) > 1 or not call('ZSCORE', keys.TENANT_TURNS .. name, '')
    end
  end
  return found
end

local cursor, names = unpack(call('SSCAN', keys.WATCHED, request.cursor, 'COUNT', SOURCES_AT_ONCE))
local has_lanes = request.thorough and names[1] and sources_with_lanes()
for _, name in ipairs(names) do
  local source = sources.get(name)
  local counts = source.counts
  if counts.queued + counts.running + counts.retrying + counts.dead == 0 then
    local idle_source = sources.edit(name)
    idle_source.watched = false
    call('SREM', keys.WATCHED, name)
  else
    adopt_failures(name)
    find_requeued(name)
    if has_lanes and not (has_lanes[name] or source.paused) and call('EXISTS', keys.QUEUE .. name) == 0 then
      requeue_dropped(name)
    end
  end
end
return cursor
