-- Adds a token; or, given no record, removes it. Returns: 1, or 0 if its name is another token's.

local holder = redis.call('HGET', request.names, request.name)
if holder and holder ~= request.digest then return 0 end
if request.record == '' then
  redis.call('HDEL', request.tokens, request.digest)
  redis.call('HDEL', request.names, request.name)
else
  redis.call('HSET', request.tokens, request.digest, request.record)
  redis.call('HSET', request.names, request.name, request.digest)
end
return 1
