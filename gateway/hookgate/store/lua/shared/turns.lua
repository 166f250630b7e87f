-- The one policy for sharing workers, among flows and then among a flow's tenants: whoever has the
-- fewest runs in this worker goes first, ties go by whose turn it is, and each gets an equal part.

local lanes = require('lanes')

local MAX_LANES = 500 -- that one call reads of a flow

-- A visit to a flow or a lane costs more than a quick job, so a worker may ask for longer turns.
local turns, all_read = {length = 1}, {}

-- `take(member, count)` returns how many it took. Returns how many were taken in all.
function turns.deal(members, room, take)
  local left = room
  while left > 0 and #members > 0 do
    local share, extra, open = math.floor(left / #members), left % #members, {}
    for n, member in ipairs(members) do
      local asked = math.min(math.max(n <= extra and share + 1 or share, turns.length), left)
      if asked == 0 then break end
      local taken = take(member, asked)
      left, member.taken = left - taken, member.taken + taken
      if taken == asked then open[#open + 1] = member end
    end
    members = open
  end
  return room - left
end

-- Those that `accepts`, by load. Jobs pushed in this call come after those that were waiting.
local function in_order(members, accepts)
  local found, is_loaded = {}, false
  for _, member in ipairs(members) do
    if accepts(member) then
      member.order, found[#found + 1] = member.listed or member.order, member
      is_loaded = is_loaded or member.runs or member.order ~= #found
    end
  end
  if is_loaded and #found > 1 then
    table.sort(found, function(a, b)
      if (a.runs or 0) ~= (b.runs or 0) then return (a.runs or 0) < (b.runs or 0) end
      return a.order < b.order
    end)
  end
  return found
end

-- The flows of a kind that have work and that `accepts`: at least `wanted` of them, if there are so
-- many. Also returns whether any were left unread.
function turns.flows(kind, accepts, wanted)
  local verdicts, read, found = {}, 0, 0
  local function has_turn(flow)
    if flow.kind ~= kind or not (flow.listed or flow.has_pushes) then return false end
    if verdicts[flow] == nil then verdicts[flow] = accepts(flow) or false end
    return verdicts[flow]
  end
  repeat
    local count = read + wanted + 1 -- doubles, to get past many that are not accepted
    local names = redis.call('ZRANGE', keys.TURNS .. kind, read, read + count - 1)
    for n, name in ipairs(names) do
      local flow = lanes.flow_named(name)
      flow.listed = read + n
      if has_turn(flow) then found = found + 1 end
    end
    read, all_read[kind] = read + count, #names < count
  until all_read[kind] or found >= wanted
  return in_order(lanes.known_flows(), has_turn), not all_read[kind]
end

-- Calls `serve(flows)` with as many as would fill `room` at a turn each, and `extra` besides. They
-- may have less than a turn's work, so if `serve` returns true, for room that is left, it is called
-- again with a flow for each job. Returns whether any flow is unread.
function turns.serve_flows(kind, accepts, room, extra, serve)
  local found, has_unread = turns.flows(kind, accepts, math.ceil(room / turns.length) + extra)
  if serve(found) and has_unread and turns.length > 1 then
    found, has_unread = turns.flows(kind, accepts, room + extra)
    serve(found)
  end
  return has_unread
end

-- The flow's lanes that have work and that `accepts`: those with the next `wanted` turns.
function turns.lanes(flow, accepts, wanted)
  if all_read[flow.kind] and not flow.listed then flow.all_read = true end
  if not flow.all_read then
    local first = flow.read or 0
    flow.read = first + wanted + 1 + (flow.running_lanes or 0)
    local tenants = redis.call('ZRANGE', keys.TENANT_TURNS .. flow.name, first, flow.read - 1)
    for n, tenant in ipairs(tenants) do lanes.lane(flow, tenant).listed = first + n end
    flow.all_read = first + #tenants < flow.read
  end
  return in_order(flow, function(lane)
    if flow.all_read and not lane.listed then lane.drained = true end
    local is_stored = lane.listed and not lane.drained
    return (is_stored or lane.front[1] or lane.back[lane.next]) and not lane.parked and accepts(lane)
  end)
end

-- Deals `room` among the flow's lanes, reading on past those that run dry or are parked.
function turns.deal_lanes(flow, accepts, room, take)
  local left = room
  repeat
    local before, read = left, flow.read
    left = left - turns.deal(turns.lanes(flow, accepts, math.ceil(left / turns.length)), left, take)
    local has_dried = false
    for n = (read or 0) + 1, #flow do has_dried = has_dried or flow[n].drained end
  until left == 0 or flow.all_read or (left == before and not has_dried) or flow.read > MAX_LANES
  turns.left_unread = turns.left_unread or (left > 0 and not flow.all_read and flow.read > MAX_LANES)
  return room - left
end

return turns
