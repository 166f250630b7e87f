-- What every script starts with. ARGV[1] holds its arguments as MessagePack, and ARGV[2] the time
-- as RQ writes it. Every script is safe to run twice, since a lost reply makes us send it again.

local call = redis.call
local args, stamp = cmsgpack.unpack(ARGV[1]), ARGV[2]
local clock = call('TIME')
local now = clock[1] * 1e6 + clock[2]
local SECOND = 1e6

-- Lua's own conversion keeps only 14 digits.
local function int(number) return string.format('%d', number) end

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

-- pcall: an ACL user may have no channels, and workers also look once a second.
local function wake_workers() redis.pcall('PUBLISH', WAKE, '') end
