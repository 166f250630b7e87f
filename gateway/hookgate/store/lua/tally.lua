-- Adds what a process has counted by itself. The one script that counts twice if sent twice.

local REJECTIONS_KEPT = 200

for _, count in ipairs(request.counts) do require('figures').count(unpack(count)) end
for field, amount in pairs(request.timings) do redis.call('HINCRBY', keys.TOTALS, field, amount) end

local function add_handlers(prefix, length, kept)
  local key = string.format('%s%d', prefix, require('clock').seconds / length)
  for field, amount in pairs(request.handlers) do redis.call('HINCRBY', key, field, amount) end
  redis.call('EXPIRE', key, kept)
end

if next(request.handlers) then
  add_handlers(keys.HANDLER_MINUTE, 60, '3600')
  add_handlers(keys.HANDLER_HOUR, 3600, '86400')
end
if request.rejections[1] then
  redis.call('LPUSH', keys.REJECTIONS, unpack(request.rejections))
  redis.call('LTRIM', keys.REJECTIONS, '0', REJECTIONS_KEPT - 1)
end
return 0
