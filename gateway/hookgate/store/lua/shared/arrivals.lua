-- Lets followers of new events read them by their time of arrival, though the clock can step back.
-- Each step begins a period, within which those times only grow. The first arrival begins one too.

local clock, sources = require('clock'), require('sources')

local arrivals = {}

-- Call it before storing `count` events, which get the times from now + 1 to now + count.
function arrivals.note(count)
  if count == 0 then return end
  local last = redis.call('SET', keys.LAST_ARRIVAL, string.format('%d', clock.now + count), 'GET')
  if last and tonumber(last) <= clock.now then return end
  redis.call('RPUSH', keys.CLOCK_STEPS, string.format('%d %d', last or clock.now, clock.now))
  for _, name in ipairs(redis.call('SMEMBERS', keys.SOURCES)) do
    local source = sources.get(name)
    redis.call('HSET', keys.STEP_SEQUENCES, name, string.format('%d', source.sequence))
  end
end

return arrivals
