-- Ends the request's phase. Returns: 1 once it has, or 0 if it must be called again.

local NEXT = {live = 'keys', keys = 'history'}
local BATCH = 500

local events, lanes, old, call = require('events'), require('lanes'), require('format1/old'), redis.call

if call('HGET', keys.MIGRATION, 'phase') ~= request.phase or request.phase == 'waiting' then return 1 end

-- Newest first, as each goes in front of the last.
local front = request.phase ~= 'live' and call('ZPOPMAX', old.FRONT, BATCH) or {}
for n = 1, #front, 2 do call('LPUSH', keys.QUEUE .. events.name_of(front[n]):sub(1, -34), front[n]) end
if front[1] then return 0 end

for _, name in ipairs(request.phase ~= 'live' and call('SMEMBERS', old.SAVED_SOURCES) or {}) do
  lanes.lane(lanes.flow(name, 'fresh', ''), '').needs_turn = call('EXISTS', keys.QUEUE .. name) == 1
  if request.phase == 'history' then
    call('UNLINK', old.SAVED_TYPES .. name, old.FINISHED .. name, old.UNHANDLED .. name)
    call('EXPIRE', old.TYPES .. name, '86400')
  end
end
if NEXT[request.phase] then
  call('HSET', keys.MIGRATION, 'phase', NEXT[request.phase])
else
  call('UNLINK', keys.MIGRATION, old.SAVED_SOURCES)
end
return 1
