-- Choosing which new events a call routes into their handlers' lanes. Where a source has several
-- handlers or a destination, they are routed ahead, so that no handler's backlog stands in front of
-- another's work. With one plain handler there is nothing to overtake, so only what can run is routed.

local events, jobs, lanes = require('events'), require('jobs'), require('lanes')
local releases, routing = require('releases'), require('routing')
local serving, turns = require('serving'), require('turns')

local EVENTS_AHEAD, JOBS_AHEAD = 256, 512 -- in one call, which these keep short
local STEPS = {2, 16, EVENTS_AHEAD} -- each shows what an event costs, before the next
local ROUTES_A_JOB = 30 -- trying so many on a new type costs about as much as adding a job
local FLOWS_ROUTED = 32 -- at least, so that a source with no run yet is seen soon

local unrouted, routed_ahead = {}, 0

-- Puts a job that was on its source's queue, for whatever reason, in the lane where it belongs.
function unrouted.route(event, job)
  if job.state ~= 'queued' then
    if not jobs.was_moved_by_rq(event, job) then
      return job.state ~= 'running' and not events.ENDED[job.state]
        and require('rq').set_status(jobs.id(event, job), job.state)
    end
    if job.state == 'dead' then return jobs.run_again(event, job, 'requeued') end
    return jobs.enqueue(event, job)
  end
  if job.handler then return lanes.push(event, job, jobs.id(event, job)) end
  routing.route(event, job, releases.newest(event.source))
end

-- The events of all its lanes are read at once.
local function route_flow(flow, count)
  local ids = {}
  turns.deal_lanes(flow, serving.may_serve_lane, count, function(lane, most)
    local popped = serving.pop(lane, most)
    for n = 1, #popped do ids[#ids + 1] = popped[n] end
    return #popped
  end)
  jobs.fetch(ids)
  for n = 1, #ids do
    local job, event = jobs.get(ids[n])
    if job then unrouted.route(event, job) end
  end
  return #ids
end

-- Returns whether these flows ran dry.
local function route_ahead(flows)
  for _, step in ipairs(STEPS) do
    local cost = routing.jobs_added + releases.routes_tried / ROUTES_A_JOB
    local cost_each = math.max(cost, 1) / math.max(routed_ahead, 1)
    local wanted = math.min(step, math.floor(JOBS_AHEAD / cost_each)) - routed_ahead
    local routed = turns.deal(flows, wanted, route_flow)
    routed_ahead = routed_ahead + routed
    if routed < wanted then return true end
  end
end

-- `room` is how many jobs the worker could take now.
function unrouted.route_in_turn(room)
  local left = room
  local function route_flows(flows)
    local ahead, on_demand = {}, {}
    for _, flow in ipairs(flows) do
      local service = releases.service(releases.newest(flow.source_name), flow.source_name)
      table.insert(service.routes_ahead and ahead or on_demand, flow)
    end
    if ahead[1] and not route_ahead(ahead) then serving.more_without_room = true end
    -- With no room, they still give up their turns if others may be unread behind them.
    local least = (left > 0 or #flows >= FLOWS_ROUTED) and math.min(#on_demand, EVENTS_AHEAD) or 0
    local count = math.max(left, least)
    local routed = turns.deal(on_demand, count, route_flow)
    if on_demand[1] and routed == count then serving.more = true end
    left = left - routed
    return left > 0 and (on_demand[1] or not serving.more_without_room)
  end
  if turns.serve_flows('unrouted', serving.may_serve_flow, math.max(room, FLOWS_ROUTED), 0, route_flows) then
    serving.more = true
    if routed_ahead > 0 then serving.more_without_room = true end
  end
end

return unrouted
