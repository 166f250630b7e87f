-- Where queued jobs wait. A flow is the work of one source, class and handler; it has a lane, a
-- first-in list of job IDs, for each tenant. Events that are not routed yet have the handler ''.
-- The flows that have work, and each one's tenants, are kept in the order of their next turns.
-- Each kind of flow has an order of its own, so that a claim reads none that it has no use for.
--
-- A job that is pushed stays in memory until the script ends, as it is often claimed by then.
-- An entry in a lane proves nothing: only its job's state does.

local memo, writes = require('memo'), require('writes')

local lanes, flows, touched, turn = {}, {}, {}, nil

-- Positions in the turns, after all those that were read from Redis.
local UNPARKED, UNLISTED = 1e8, 1e9

local function new_table() return {} end

local by_name = memo(new_table)

lanes.KINDS = {'unrouted', 'replies', 'forwards', 'handlers', 'suspects'}

local function kind_of(class, handler)
  if handler == '' then return 'unrouted' end
  if class == 'suspect' then return 'suspects' end
  if class == 'awaited' then return 'replies' end
  local is_forward = handler == keys.ENDPOINT or handler:sub(1, #keys.DESTINATION) == keys.DESTINATION
  return is_forward and 'forwards' or 'handlers'
end

function lanes.flow(source_name, class, handler)
  local known = by_name[source_name][class]
  local flow = known[handler]
  if not flow then
    local name = source_name .. ' ' .. class .. ' ' .. handler
    flow = {name = name, source_name = source_name, class = class, handler = handler, lanes = {},
      kind = kind_of(class, handler), order = #flows + UNLISTED, taken = 0}
    known[handler], flows[#flows + 1] = flow, flow
  end
  return flow
end

function lanes.flow_named(name)
  return lanes.flow(name:match('^(%S+) (%S+) (.*)$'))
end

-- Those that this call has met so far.
function lanes.known_flows() return flows end

function lanes.class_of(job)
  if job.needs_newest then return 'newest' end
  return job.suspect and 'suspect' or job.awaited and 'awaited' or job.replayed and 'replay' or 'fresh'
end

-- All endpoints share one flow, in which each has a lane: that of "TENANT", a zero byte and its name.
function lanes.is_for_endpoint(job) return job.handler and job.handler:sub(1, #keys.ENDPOINT) == keys.ENDPOINT end

-- The handler of the job's flow, and the tenant of its lane.
function lanes.place_of(event, job)
  if event.tenant ~= '' and lanes.is_for_endpoint(job) then
    return keys.ENDPOINT, event.tenant .. '\0' .. job.handler
  end
  return job.handler or '', event.tenant
end

function lanes.real_tenant(lane) return lane.tenant:match('^[^%z]*') end

-- Lanes with no tenant are RQ queues, so `rq info` shows them. Stock workers take only the first.
local function key_of(flow, tenant)
  if tenant ~= '' then return keys.LANE .. flow.name .. '\n' .. tenant end
  if flow.handler == '' and flow.class == 'fresh' then return keys.QUEUE .. flow.source_name, true end
  local handler = flow.handler:gsub('[^%w_.:]', function(c) return ('-%02x'):format(c:byte()) end)
  return keys.QUEUE .. flow.source_name .. ':' .. flow.class .. ':' .. handler
end

function lanes.lane(flow, tenant)
  local lane = flow.lanes[tenant]
  if not lane then
    local key, is_main = key_of(flow, tenant)
    lane = {flow = flow, tenant = tenant, key = key, is_main = is_main, front = {}, back = {},
      next = 1, order = #flow + UNLISTED, taken = 0}
    flow.lanes[tenant], flow[#flow + 1], touched[#touched + 1] = lane, lane, lane
  end
  return lane
end

-- Jobs that go to the front keep the order that their events came in.
function lanes.push(event, job, id, at_front)
  local handler, tenant = lanes.place_of(event, job)
  local flow = lanes.flow(event.source, lanes.class_of(job), handler)
  local lane = lanes.lane(flow, tenant)
  flow.has_pushes = true
  if at_front then
    lane.front[#lane.front + 1], lane.unsorted = {event.sequence, id}, true
  else
    lane.back[#lane.back + 1] = id
  end
end

local function sort_front(lane)
  if lane.unsorted then table.sort(lane.front, function(a, b) return a[1] > b[1] end) end
  lane.unsorted = false
end

function lanes.pop(lane, count)
  local ids, front, back = {}, lane.front, lane.back
  lane.served = true
  sort_front(lane)
  while #front > 0 and #ids < count do ids[#ids + 1] = table.remove(front)[2] end
  if #ids < count and not lane.drained then
    local stored = redis.call('LPOP', lane.key, count - #ids) or {}
    lane.drained = #ids + #stored < count
    if #ids == 0 then ids = stored else for _, id in ipairs(stored) do ids[#ids + 1] = id end end
  end
  local length = #ids
  while length < count and back[lane.next] do
    length = length + 1
    ids[length], lane.next = back[lane.next], lane.next + 1
  end
  return ids
end

-- Undoes the popping of these, from position `first` on.
function lanes.put_back(lane, ids, first)
  for n = #ids, first, -1 do lane.front[#lane.front + 1] = {-math.huge, ids[n]} end
end

-- Takes a lane that cannot be served out of the turns, so that it costs no claim anything.
function lanes.park(lane)
  lane.parked = true
  redis.call('SADD', keys.PARKED .. lane.flow.source_name .. ':' .. lanes.real_tenant(lane),
    cmsgpack.pack({lane.flow.name, lane.tenant}))
end

function lanes.unpark(source_name, tenant)
  local key = keys.PARKED .. source_name .. ':' .. tenant
  local parked = redis.call('SMEMBERS', key)
  for _, packed in ipairs(parked) do
    local flow_name, lane_tenant = unpack(cmsgpack.unpack(packed))
    local lane = lanes.lane(lanes.flow_named(flow_name), lane_tenant)
    lane.parked, lane.needs_turn, lane.listed, lane.flow.has_pushes = false, true, UNPARKED, true
  end
  if parked[1] then redis.call('UNLINK', key) end
end

-- A counter, not the clock: after a step back, those with later times would lose their turns.
local function next_turn()
  turn = (turn or redis.call('INCR', keys.TURN) * 4096) + 1
  return string.format('%d', turn)
end

local function give_turn(flow) writes.call('ZADD', keys.TURNS .. flow.kind, 'NX', next_turn(), flow.name) end

function lanes.pause_flow(flow)
  writes.add('ZREM', keys.TURNS .. flow.kind, flow.name)
  writes.add('SADD', keys.PAUSED_FLOWS .. flow.source_name, flow.name)
end

function lanes.resume_flows(source_name)
  local key = keys.PAUSED_FLOWS .. source_name
  for _, name in ipairs(redis.call('SMEMBERS', key)) do
    if redis.call('EXISTS', keys.TENANT_TURNS .. name) == 1 then give_turn(lanes.flow_named(name)) end
  end
  redis.call('UNLINK', key)
end

-- The flows that have a turn, to position `last` in each kind.
function lanes.listed_flows(last)
  local found = {}
  for _, kind in ipairs(lanes.KINDS) do
    for _, name in ipairs(redis.call('ZRANGE', keys.TURNS .. kind, '0', last)) do found[#found + 1] = lanes.flow_named(name) end
  end
  return found
end

local function store(verb, key, ids, first)
  local length
  for start = first, #ids, 1000 do
    length = writes.call(verb, key, unpack(ids, start, math.min(start + 999, #ids)))
  end
  return length
end

local function save_lane(lane)
  local flow, front = lane.flow, {}
  sort_front(lane)
  for n, pair in ipairs(lane.front) do front[n] = pair[2] end
  local pushed = #front + #lane.back - lane.next + 1
  local after_front = store('LPUSH', lane.key, front, 1)
  local length = store('RPUSH', lane.key, lane.back, lane.next) or after_front
  local is_new = length == pushed or lane.needs_turn
  local is_rq_queue = lane.tenant == '' and not lane.is_main
  if lane.parked or (lane.drained and pushed == 0) then
    if not lane.listed then return end
    writes.add('ZREM', keys.TENANT_TURNS .. flow.name, lane.tenant)
    if is_rq_queue then writes.call('SREM', keys.QUEUES, lane.key) end
    flow.shrank = true
  elseif is_new or lane.served then
    writes.add('ZADD', keys.TENANT_TURNS .. flow.name, next_turn(), lane.tenant)
    if is_new and is_rq_queue then writes.call('SADD', keys.QUEUES, lane.key) end
    if is_new then writes.wake_workers() end
    flow.has_work = true
  end
  flow.served = flow.served or lane.served
end

function lanes.save()
  local saving, met, saved_flows = touched, flows, {}
  touched, flows, by_name = {}, {}, memo(new_table)
  for _, lane in ipairs(saving) do save_lane(lane) end
  for _, flow in ipairs(met) do
    if flow.has_work or flow.shrank then saved_flows[#saved_flows + 1] = flow end
  end
  -- Those that got less go first next time. That also keeps an event's handlers in step, so that
  -- its record is read once for them all.
  table.sort(saved_flows, function(a, b)
    if a.taken ~= b.taken then return a.taken < b.taken end
    return a.order < b.order
  end)
  for _, flow in ipairs(saved_flows) do
    local tenants = keys.TENANT_TURNS .. flow.name
    if flow.shrank and not flow.has_work then
      writes.flush(tenants)
      flow.has_work = redis.call('EXISTS', tenants) == 1
      if not flow.has_work then writes.add('ZREM', keys.TURNS .. flow.kind, flow.name) end
    end
    if flow.has_work and flow.served then
      writes.add('ZADD', keys.TURNS .. flow.kind, next_turn(), flow.name)
    elseif flow.has_work then
      give_turn(flow)
    end
  end
end

return lanes
