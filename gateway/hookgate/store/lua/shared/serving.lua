-- What routing and claiming share in one call: the worker's release, which flows and lanes it may
-- serve, a limit on the jobs that it looks at, and whether it has left work behind.

local lanes, releases, sources = require('lanes'), require('releases'), require('sources')

local pops_left = 1000 -- keeps one call short

-- `more` and `more_without_room` are as in Exchanged.
local serving = {release = nil, more = false, more_without_room = false}

-- A paused source's flow is taken out of the turns.
function serving.may_serve_flow(flow)
  if not releases.service(serving.release, flow.source_name) then return false end
  local source = sources.get(flow.source_name)
  if source.paused then lanes.pause_flow(flow) end
  return not source.paused
end

function serving.park(lane)
  lanes.park(lane)
  serving.more_without_room = true -- the lanes behind it have not been looked at
end

-- A paused tenant's lane is parked.
function serving.may_serve_lane(lane)
  if lane.tenant == '' or not sources.is_paused(lane.flow.source_name, lanes.real_tenant(lane)) then
    return true
  end
  serving.park(lane)
end

function serving.pop(lane, count)
  local ids = lanes.pop(lane, math.min(count, pops_left))
  pops_left = pops_left - #ids
  if ids[1] and pops_left == 0 then serving.more, serving.more_without_room = true, true end
  return ids
end

-- No more jobs are popped in this call.
function serving.stop() pops_left, serving.more = 0, true end

return serving
