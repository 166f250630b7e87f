-- Publishes a release's routing table, under a lease. Its fields and values follow in ARGV.
-- Returns: its rank. One that was not live ranks above all others, unless the request gives a rank.

local clock = require('clock')

local key = keys.RELEASE .. request.release
if redis.call('EXISTS', key) == 0 then
  for first = 2, #ARGV, 1000 do redis.call('HSET', key, unpack(ARGV, first, math.min(first + 999, #ARGV))) end
end
local rank = tonumber(redis.call('ZSCORE', keys.RELEASES, request.release)) or 0
if rank == 0 then
  rank = request.rank or redis.call('INCR', keys.LAST_RANK)
  if rank > 0 then require('timers').review_tenants() end
end
redis.call('ZADD', keys.RELEASES, rank, request.release)
redis.call('ZADD', keys.LEASES, 'GT', clock.now + request.lease * clock.SECOND, request.holder)
for _, name in ipairs(request.replying or {}) do
  local source = require('sources').edit(name)
  source.replies = true
end
require('writes').wake_workers()
return rank
