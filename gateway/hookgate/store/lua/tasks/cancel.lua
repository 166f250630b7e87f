-- Asks an open bulk action to stop. Returns: 1, or 0 if it has ended or was asked before.

if redis.call('HEXISTS', request.open, request.id) == 0 then return 0 end
return redis.call('HSETNX', request.key, 'cancelled_by', request.actor)
