-- A stock `rq worker` takes jobs only from its source's own queue. Where no worker of ours serves
-- a source, this moves the jobs of its other lanes there, a few at a time.

local jobs, lanes, releases = require('jobs'), require('lanes'), require('releases')
local turns = require('turns')

local BATCH = 16

local stock = {}

-- `key` is one of RQ's sets of workers.
local function has_stock_worker(key)
  for _, worker in ipairs(redis.call('SMEMBERS', key)) do
    local fields = redis.call('HMGET', worker, 'last_heartbeat', 'death', 'concurrency')
    if fields[1] and not fields[2] and not fields[3] then return true end
  end
end

local function needs_feeding(flow)
  local release = releases.newest(flow.source_name)
  return not (release and release.rank > 0)
    and redis.call('LLEN', keys.QUEUE .. flow.source_name) < BATCH
    and has_stock_worker(keys.QUEUE_WORKERS .. flow.source_name)
end

local function feed(kind)
  for _, flow in ipairs((turns.flows(kind, needs_feeding, BATCH))) do
    for _, lane in ipairs(turns.lanes(flow, function(lane) return not lane.is_main end, BATCH)) do
      local queue = lanes.lane(lanes.flow(flow.source_name, 'fresh', ''), '')
      for _, id in ipairs(lanes.pop(lane, BATCH)) do
        local job = jobs.get(id)
        if job and job.state == 'queued' then table.insert(queue.back, id) end
      end
    end
  end
end

function stock.feed()
  if not has_stock_worker(keys.WORKERS) then return end -- or it would read every flow for nothing
  for _, kind in ipairs(lanes.KINDS) do feed(kind) end
end

return stock
