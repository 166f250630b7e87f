-- Reads events in order across many sorted sets, as they are at one instant. Writes nothing.
-- Returns, for each: {score, member, its event's record if that is there}.
-- It passes the request's limit rather than part two with the same score.

local call, events, rows = redis.call, require('events'), {}

local sign = request.oldest_first and 1 or -1
local range, rank = 'ZRANGE', 'ZRANK'
if not request.oldest_first then range, rank = 'ZREVRANGE', 'ZREVRANK' end

local heads = {} -- each index's next member; the one to take is last

local function offer(index, position, found)
  if not found[1] then return end
  local order, low, high = found[2] * sign, 1, #heads + 1
  if order > request.last * sign then return end
  while low < high do
    local middle = math.floor((low + high) / 2)
    if heads[middle].order > order then low = middle + 1 else high = middle end
  end
  table.insert(heads, low, {order = order, id = found[1], index = index, position = position})
end

-- With thousands of indexes, what is done for each must be little: no formatting, and one sort.
local by_score, first, last = range .. 'BYSCORE', ('%d'):format(request.first), ('%d'):format(request.last)
local indexes, GROUP = request.indexes, 16 -- most are empty, and one call rules out a group of those
for start = 1, #indexes, GROUP do
  local stop = math.min(start + GROUP - 1, #indexes)
  if call('EXISTS', unpack(indexes, start, stop)) > 0 then
    for n = start, stop do
      local found = call(by_score, indexes[n], first, last, 'WITHSCORES', 'LIMIT', '0', '1')
      if found[1] then heads[#heads + 1] = {order = found[2] * sign, id = found[1], index = indexes[n]} end
    end
  end
end
table.sort(heads, function(a, b) return a.order > b.order end)
while #heads > 0 and (#rows < request.limit or heads[#heads].order * sign == rows[#rows][1]) do
  local head = table.remove(heads)
  rows[#rows + 1] = {head.order * sign, head.id, call('GET', keys.EVENT .. events.name_of(head.id))}
  local position = (head.position or call(rank, head.index, head.id)) + 1
  offer(head.index, position, call(range, head.index, position, position, 'WITHSCORES'))
end
return rows
