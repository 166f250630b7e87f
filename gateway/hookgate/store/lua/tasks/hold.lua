-- Takes or renews the lease on an open bulk action, and saves its record if one is given.
-- Returns: held; cancelled (held, and asked to stop); or lost (it has ended, or is another's).

local call, now = redis.call, require('clock').now

if call('HEXISTS', request.open, request.id) == 0 then return 'lost' end
local record, holder, renewed, cancelled = unpack(call('HMGET', request.key, 'record', 'holder', 'renewed', 'cancelled_by'))
if not record then
  call('HDEL', request.open, request.id)
  return 'lost'
end
if holder ~= request.holder then
  -- The clock may have stepped either way.
  local is_free = not holder or math.abs(now - renewed) > request.lease * 1e6
  if not (is_free and request.may_take) then return 'lost' end
end
call('HSET', request.key, 'holder', request.holder, 'renewed', string.format('%d', now))
if request.record ~= '' then call('HSET', request.key, 'record', request.record) end
if #request.replayed > 0 then call('RPUSH', request.sample, unpack(request.replayed)) end
if request.ending ~= '' then
  call('HSET', request.key, request.ending, '1')
  call('HDEL', request.open, request.id)
  call('EXPIRE', request.key, request.kept)
  call('EXPIRE', request.sample, request.kept)
end
return cancelled and 'cancelled' or 'held'
