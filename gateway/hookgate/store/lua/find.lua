-- Reads events in order across many sorted sets, as they are at one instant. Writes nothing.
-- Arguments: `indexes`, scores from `first` to `last`, `limit` and `oldest_first`; or `jobs`.
-- Returns, for each: {score, event, source, type, status, received, since when it has that
-- status}, or only {score, job} if its hash is gone.
-- It passes `limit` rather than part two with the same score.

local function outcome(event)
  local status, died = status_of(event), now
  if KEPT_IN[status] then
    local score = call('ZSCORE', KEPT_IN[status] .. event.source, event.id)
    return status, score and (score + 1e10 - 0.001) * SECOND or 0 -- it is rounded to milliseconds
  end
  local listed = tonumber(call('HGET', event.key, 'listed')) or 0
  for _, job in ipairs(jobs_of(event)) do
    if status == 'queued' and job.state == 'running' then return 'running', listed end
    if job.state == 'dead' then
      local time = call('ZSCORE', DEAD .. call('HGET', job.key, 'cause'), job.id)
      died = math.min(died, tonumber(time) or 0)
    end
  end
  return status, status == 'dead' and died or listed
end

local function row(id, score)
  local job = load(id)
  local event = job and event_of(job)
  if not event or event.event then return {score or 0, id} end
  local received, status, ended_at = tonumber(event.received), outcome(event)
  return {score or received, event.id, event.source, event.type, status, received, ended_at}
end

local rows = {}
for n, id in ipairs(args.jobs or {}) do rows[n] = row(id) end

local sign = args.oldest_first and 1 or -1
local range, rank = 'ZRANGE', 'ZRANK'
if not args.oldest_first then range, rank = 'ZREVRANGE', 'ZREVRANK' end

local heads = {} -- each index's next member; the one to take is last

local function offer(index, position, found)
  if not found[1] then return end
  local order, low, high = found[2] * sign, 1, #heads + 1
  if order > args.last * sign then return end
  while low < high do
    local middle = math.floor((low + high) / 2)
    if heads[middle].order > order then low = middle + 1 else high = middle end
  end
  table.insert(heads, low, {order = order, id = found[1], index = index, position = position})
end

for _, index in ipairs(args.indexes or {}) do
  offer(index, nil,
    call(range .. 'BYSCORE', index, args.first, args.last, 'WITHSCORES', 'LIMIT', '0', '1'))
end
while #heads > 0 and (#rows < args.limit or heads[#heads].order * sign == rows[#rows][1]) do
  local head = table.remove(heads)
  rows[#rows + 1] = row(head.id, head.order * sign)
  local position = int((head.position or call(rank, head.index, head.id)) + 1)
  offer(head.index, position, call(range, head.index, position, position, 'WITHSCORES'))
end
return rows
