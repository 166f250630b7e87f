-- Stores a bulk action, for any console to run. One that stopped short is replaced.
-- Returns: started; known (it is open, or has finished); or busy (its tenant has too many open).

local call, owned = redis.call, 0

if call('HEXISTS', request.open, request.id) == 1 or call('HEXISTS', request.key, 'finished') == 1 then
  return 'known'
end
for _, owner in ipairs(request.owner ~= '' and call('HVALS', request.open) or {}) do
  if owner == request.owner then owned = owned + 1 end
end
if owned >= request.most_open then return 'busy' end
call('DEL', request.key, request.sample)
call('HSET', request.key, 'record', request.record)
call('HSET', request.open, request.id, request.owner)
call('ZADD', request.index, string.format('%d', require('clock').now), request.id)
call('ZREMRANGEBYRANK', request.index, 0, -request.most_listed - 1)
call('EXPIRE', request.index, request.kept)
return 'started'
