-- Adds what a process has counted by itself. The one script that counts twice if sent twice.
-- Arguments: `counts` ({source, name, amount}), `timings` (field -> amount; totals only),
-- `rejections` (JSON texts).

local REJECTIONS_KEPT = 200

for _, entry in ipairs(args.counts) do count(unpack(entry)) end
for field, amount in pairs(args.timings) do call('HINCRBY', TOTALS, field, int(amount)) end
if #args.rejections > 0 then
  call('LPUSH', REJECTIONS, unpack(args.rejections))
  call('LTRIM', REJECTIONS, '0', int(REJECTIONS_KEPT - 1))
end
return 0
