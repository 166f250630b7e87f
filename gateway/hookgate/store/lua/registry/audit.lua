-- Writes an entry of the audit trail, or rewrites the one at `request.position`; an empty one is
-- removed. Returns: its position, which is its time unless the clock has stepped back.

local call, trail, position = redis.call, request.trail, request.position

local function text(number) return string.format('%d', number) end

if position == 0 then position = tonumber(call('ZSCORE', trail, request.entry)) end
if not position then
  position = require('clock').now
  for _, key in ipairs(request.trails) do
    position = math.max(position, (call('ZRANGE', key, '-1', '-1', 'WITHSCORES')[2] or 0) + 1)
  end
end
call('ZREMRANGEBYSCORE', trail, text(position), text(position))
if request.entry ~= '' then call('ZADD', trail, text(position), request.entry) end
call((request.entry ~= '' or request.has_archive) and 'SADD' or 'SREM', request.unarchived, text(position))

local length = call('ZCARD', trail)
for excess = length - request.kept, math.max(length - request.kept - 100, 1), -1 do
  local oldest = text(call('ZRANGE', trail, '0', '0', 'WITHSCORES')[2])
  local is_awaited = request.has_archive and call('SISMEMBER', request.unarchived, oldest) == 1
  if is_awaited and request.kept + excess <= request.most then break end
  call('ZPOPMIN', trail)
  call('SREM', request.unarchived, oldest)
end
return position
