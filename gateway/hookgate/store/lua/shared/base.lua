-- What every script starts with. ARGV[1] holds its arguments as MessagePack. Every script is safe
-- to run twice, since a lost reply makes us send it again.

local call_now = redis.call
local args = cmsgpack.unpack(ARGV[1])
local clock = call_now('TIME')
local now = clock[1] * 1e6 + clock[2]
local SECOND = 1e6

-- Lua's own conversion keeps only 14 digits.
local function int(number) return string.format('%d', number) end

-- As RQ writes a time. Redis's Lua has no calendar, so count years from March: leap days fall last.
local function timestamp(seconds, microseconds)
  local floor = math.floor
  local day, second = floor(seconds / 86400) + 719468, seconds % 86400
  local function start_of(y) return 365 * y + floor(y / 4) - floor(y / 100) + floor(y / 400) end
  local year = floor(day / 365.2425) + 1
  while start_of(year) > day do year = year - 1 end
  day = day - start_of(year)
  local month = floor((5 * day + 2) / 153)
  return string.format('%d-%02d-%02dT%02d:%02d:%02d.%06dZ', year + floor(month / 10),
    (month + 2) % 12 + 1, day - floor((153 * month + 2) / 5) + 1, second / 3600, second / 60 % 60,
    second % 60, microseconds)
end

local stamp = timestamp(clock[1], clock[2])

-- Every job changes the same few sorted sets, and one call for all costs far less than one each.
-- So such a change can wait, until any command that might see it.
local waiting = {}

local function flush()
  local commands = waiting
  waiting = {}
  for _, command in pairs(commands) do call_now(unpack(command)) end
end

local function call(...)
  if next(waiting) then flush() end
  return call_now(...)
end

local function soon(verb, key, first, second)
  local command = waiting[key]
  if command and (command[1] ~= verb or #command > 1000) then
    call_now(unpack(command))
    command = nil
  end
  if not command then
    command = {verb, key}
    waiting[key] = command
  end
  local n = #command
  command[n + 1], command[n + 2] = first, second
end

local counts = {}

local function count(source, name, amount)
  local field = source .. ':' .. name
  counts[field] = (counts[field] or 0) + (amount or 1)
end

local function save_counts()
  if not next(counts) then return end
  local minute, hour = MINUTE .. int(clock[1] / 60), HOUR .. int(clock[1] / 3600)
  for field, amount in pairs(counts) do
    amount = int(amount)
    call('HINCRBY', TOTALS, field, amount)
    call('HINCRBY', minute, field, amount)
    call('HINCRBY', hour, field, amount)
  end
  call('EXPIRE', minute, '7200', 'NX')
  call('EXPIRE', hour, '172800', 'NX')
end

local woken

local function wake_workers()
  woken = woken or call_now('XADD', WAKE, 'MAXLEN', '1', '*', 'wake', '')
end

-- Redis does not undo a script that fails, so what was put off is written even then.
local function run(main)
  local ok, result = pcall(main)
  flush()
  save_counts()
  if ok then return result end
  return type(result) == 'table' and result or redis.error_reply(result)
end
