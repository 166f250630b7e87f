-- Counts the members of many sorted sets at one instant. Writes nothing.
-- Arguments: `indexes`, and scores from `first` to `last`. Returns: the sum.

local total = 0
for _, index in ipairs(args.indexes) do
  total = total + call('ZCOUNT', index, args.first, args.last)
end
return total
