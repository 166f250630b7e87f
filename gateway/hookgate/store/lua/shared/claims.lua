-- Choosing a worker's next jobs: the handlers' lanes are served in turn, within their limits.

local clock, jobs, lanes = require('clock'), require('jobs'), require('lanes')
local releases, routing, serving = require('releases'), require('routing'), require('serving')
local sources, turns, unrouted = require('sources'), require('turns'), require('unrouted')

local MAX_CLAIMED_BYTES = 4 * 2 ^ 20
local MAX_FORWARDS, MAX_FOLLOWERS = 128, 256

local claims = {claimed = {}, opens_at = math.huge}
local exchange, own, token
local claimed_bytes, followers_left = 0, MAX_FOLLOWERS

-- Returns whether the worker's release is live.
function claims.begin(asked)
  exchange, own = asked, releases.named(asked.release)
  serving.release, turns.length = own, exchange.turn or 1
  token = exchange.worker .. '.' .. exchange.number
  return own ~= nil
end

-- Whether this worker may run the job. If not, the job has been put where another will find it.
local function is_runnable(event, job)
  if job.awaited and job.awaited < clock.now then -- its sender has gone, so others go first
    job.awaited, job.askers = nil, nil
    jobs.enqueue(event, job, true)
    return false
  end
  local newest = releases.newest(event.source)
  local _, is_routed = releases.match(own, event)
  local is_own = is_routed[job.handler] or (event.tenant ~= '' and lanes.is_for_endpoint(job))
  if newest.rank > 0 and newest.rank ~= event.release then -- a later release, or it was rolled back
    routing.update(event, newest, own == newest and not is_own)
    if job.state ~= 'queued' then return false end
  end
  -- The newest release's worker takes it even so, to record that it waits for its handler.
  if is_own or own == newest then return true end
  job.needs_newest = true
  jobs.enqueue(event, job, true)
  return false
end

-- The limits that hold for a lane: pairs of a scope and its limits, the handler's own first.
local function limits_of(lane)
  local flow, found = lane.flow, {}
  local handler_limits = releases.newest_limits(flow.source_name, flow.handler) or {}
  if handler_limits.concurrency or handler_limits.starts then found[1] = {flow.handler, handler_limits} end
  if handler_limits.per_tenant and lane.tenant ~= '' then
    local scope = require('limits').scope_of_lane(flow.source_name, flow.handler, lane.tenant)
    found[#found + 1] = {scope, handler_limits.per_tenant}
  end
  return found
end

-- How many of `count` jobs they let start. A lane that is at a limit of its own is parked.
local function allowed(lane, lane_limits, count)
  for _, pair in ipairs(lane_limits) do
    local room, opens_at = require('limits').room(pair[1], pair[2])
    if pair[1] == lane.flow.handler then
      claims.opens_at = math.min(claims.opens_at, opens_at or math.huge)
    elseif room <= 0 then
      serving.park(lane)
      if opens_at then jobs.set_timer('tenant ' .. lane.flow.source_name .. ' ' .. lanes.real_tenant(lane), opens_at) end
    end
    if room <= 0 then return 0 end
    count = math.min(count, room)
  end
  return count
end

local function claim(event, job, lane_limits, is_spare)
  job.token, job.needs_newest, job.followers = token, nil, nil
  local id = jobs.move(event, job, 'running')
  for n = 1, #lane_limits do require('limits').take(job, id, lane_limits[n][1], lane_limits[n][2]) end
  claimed_bytes = claimed_bytes + event.size
  claims.claimed[#claims.claimed + 1] = {event, job, is_spare}
  return id
end

-- Calls `take(event, job)` for up to `count` of the lane's jobs. Returns how many.
local function take_from(lane, count, take, is_for_chain)
  local flow, taken = lane.flow, 0
  while taken < count do
    local asked = count - taken
    local ids = serving.pop(lane, asked)
    jobs.fetch(ids)
    for n = 1, #ids do
      if claimed_bytes > MAX_CLAIMED_BYTES then
        lanes.put_back(lane, ids, n)
        serving.stop()
        return taken
      end
      local job, event = jobs.get(ids[n])
      if is_for_chain and job and job.crashes then
        lanes.put_back(lane, ids, n)
        return taken
      end
      if job and job.state == 'queued' and (lanes.place_of(event, job)) == flow.handler
        and lanes.class_of(job) == flow.class and is_runnable(event, job) then
        take(event, job)
        taken = taken + 1
      end
    end
    if #ids < asked then break end
  end
  return taken
end

-- A job that was in a crash joins no chain, or a second crash would make suspects of them all.
local function chain_for_key(event, job, length)
  if followers_left <= 0 then return end
  local ids = require('gates').waiters_behind(event, job, math.min(length, followers_left))
  followers_left = followers_left - #ids
  jobs.fetch(ids)
  for _, id in ipairs(ids) do
    local next_job, next_event = jobs.get(id)
    if not (next_job and next_job.waiters) or next_job.version or next_job.crashes
      or next_event.release ~= own.rank or claimed_bytes > MAX_CLAIMED_BYTES then
      return
    end
    require('chains').add(job, next_job, claim(next_event, next_job, {}), 'key')
  end
end

-- Dealt round the places, so that jobs still start nearly in order.
local function chain_for_places(lane, first_jobs, length)
  local dealt = 0
  followers_left = followers_left - take_from(lane, math.min(#first_jobs * length, followers_left), function(event, job)
    require('chains').add(first_jobs[dealt % #first_jobs + 1], job, claim(event, job, {}), 'place')
    dealt = dealt + 1
  end, true)
end

local function claim_lane(lane, most, is_spare)
  local flow, lane_limits = lane.flow, limits_of(lane)
  local count, length = allowed(lane, lane_limits, most), exchange.chains and exchange.chains[flow.handler] or 0
  if is_spare or flow.kind ~= 'handlers' or own ~= releases.newest(flow.source_name) then length = 0 end
  local first_jobs = {}
  local taken = take_from(lane, count, function(event, job)
    claim(event, job, lane_limits, is_spare)
    if length == 0 or job.crashes then return end
    if job.holds and not (lane_limits[1] or job.version) then chain_for_key(event, job, length) end
    if job.counted and not (job.rated or job.gate) then first_jobs[#first_jobs + 1] = job end
  end)
  if taken == count and count > 0 and count < most then
    if first_jobs[1] then chain_for_places(lane, first_jobs, length) end
    allowed(lane, lane_limits, 1) -- to park it now
  end
  return taken
end

-- A handler that this worker lacks is left to those that have it, if any live release does.
local function is_claimable(flow)
  if not serving.may_serve_flow(flow) then return false end
  local is_newest = releases.newest(flow.source_name) == own
  if flow.class == 'newest' and not is_newest then return false end
  if flow.class ~= 'newest' and not releases.limits(own, flow.source_name, flow.handler)
    and not (is_newest and not releases.newest_limits(flow.source_name, flow.handler)) then
    return false
  end
  local whole = {flow = flow, tenant = ''}
  return allowed(whole, limits_of(whole), 1) > 0
end

local function is_unsaturated(flow) return not (exchange.saturated or {})[flow.handler] and is_claimable(flow) end

-- A lane that the worker says nothing of is lent one spare slot.
local function claim_spare(lane, count)
  local taken = claim_lane(lane, math.min(count, lane.spare or 1), true)
  lane.spare = (lane.spare or 1) - taken
  return taken
end

local function is_open_to_spare(lane) return lane.spare ~= 0 and serving.may_serve_lane(lane) end

-- Returns whether there may be more.
local function claim_from(kind, room, is_spare)
  local accepts = (is_spare or kind == 'replies') and is_unsaturated or is_claimable
  local function claim_flow(flow, count)
    if is_spare then return turns.deal_lanes(flow, is_open_to_spare, count, claim_spare) end
    return turns.deal_lanes(flow, serving.may_serve_lane, count, claim_lane)
  end
  local left, has_any = room, false
  local has_unread = turns.serve_flows(kind, accepts, room, #(exchange.loads or {}), function(flows)
    has_any, left = has_any or flows[1], left - turns.deal(flows, left, claim_flow)
    return left > 0
  end)
  return has_any and (left == 0 or has_unread)
end

local function note_loads()
  for _, load in ipairs(exchange.loads or {}) do
    local flow = lanes.flow(load.source, load.replayed and 'replay' or 'fresh', load.handler)
    local lane = lanes.lane(flow, load.tenant)
    flow.runs, flow.running_lanes = (flow.runs or 0) + load.runs, (flow.running_lanes or 0) + 1
    lane.runs, lane.spare = load.runs, load.spare
  end
end

-- Forwards and replies take no slot, so they are claimed whatever room the worker has.
function claims.in_turn()
  local room, spare = exchange.room, exchange.spare or 0
  note_loads()
  if exchange.replies and claim_from('replies', exchange.replies) then serving.more = true end
  if not exchange.alone then
    unrouted.route_in_turn(room + spare)
    if claim_from('forwards', MAX_FORWARDS) then serving.more_without_room = true end
  end
  local kind = exchange.alone and 'suspects' or 'handlers'
  if room + spare == 0 or (room > 0 and claim_from(kind, room)) then serving.more = true end
  if spare > 0 and claim_from(kind, spare, true) then serving.more = true end
  if turns.left_unread then serving.more_without_room = true end
end

-- A stock worker has already popped its job, and knows nothing of pauses or limits.
function claims.popped(id)
  local job, event = jobs.get(id)
  if not job then return end
  local is_paused = sources.is_paused(event.source, event.tenant)
  if job.state ~= 'queued' then unrouted.route(event, job) end
  if job.state == 'queued' and not job.handler and not is_paused then unrouted.route(event, job) end
  if job.state ~= 'queued' then return end
  local handler, tenant = lanes.place_of(event, job)
  local lane = lanes.lane(lanes.flow(event.source, lanes.class_of(job), handler), tenant)
  local lane_limits = limits_of(lane)
  if is_paused or allowed(lane, lane_limits, 1) == 0 then
    jobs.schedule(event, job, 'waiting', clock.now + (is_paused and 5 or 1) * clock.SECOND)
  elseif is_runnable(event, job) then
    claim(event, job, lane_limits)
  end
end

return claims
