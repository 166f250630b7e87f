-- Records deliveries' IDs and enqueues their jobs, in one step.
-- Arguments: a list of intake.py's Entry. Each one's payload follows in ARGV, unless it is staged.
-- Returns, for each: stored, duplicate, revived, filtered, reused (its signature belongs to another
-- event), or "error ...".

local MAX_TYPES = 500 -- a source's further types share one index

local known_types = {}

local function has_own_index(source, type)
  local name = source .. ':' .. type
  if known_types[name] == nil then
    local types = TYPES .. source
    local known = call('SISMEMBER', types, type) == 1
    if not known then
      known = call('SCARD', types) < MAX_TYPES
      call('SADD', types, known and type or '')
      call('SADD', SOURCES, source)
      call('SADD', QUEUES, QUEUE .. source)
    end
    known_types[name] = known
  end
  return known_types[name]
end

local function is_revivable(job)
  return job.state == 'unhandled'
    or (job.state == 'dead' and call('HEXISTS', job.key, 'rejected') == 0)
end

local function redeliver(event, receipt, fetched)
  local f = call('HMGET', event.key, 'receipt', 'duplicates')
  if f[1] == receipt then -- our own call, sent again; the write gives WAIT something to wait for
    call('HSET', event.key, 'receipt', receipt)
    return f[2] and 'duplicate' or 'stored'
  end
  call('HSET', event.key, 'receipt', receipt, 'duplicate_at', int(now))
  call('HINCRBY', event.key, 'duplicates', '1')
  local status = status_of(event)
  local revived = not fetched and (status == 'dead' or status == 'unhandled')
    and run_again(event, 'redelivered', is_revivable)
  count(event.source, revived and 'revived' or 'duplicate')
  return revived and 'revived' or 'duplicate'
end

local function is_repeat(id, source, fingerprint, remember)
  if fingerprint == '' then return false end
  local key, own = FINGERPRINT .. source .. ':' .. fingerprint, id:sub(-16)
  return (call('SET', key, own, 'NX', 'GET', 'EX', int(remember)) or own) ~= own
end

local function accept(n, id, source, delivery, type, receipt, remember, fingerprint, repeats, flags,
                      chunks, size, review)
  -- Where the signature does not cover the event, each one that we see is bound to its first.
  if repeats == 'refuse' and is_repeat(id, source, fingerprint, remember) then return 'reused' end
  if flags == 'x' then
    count(source, 'filtered')
    return 'filtered'
  end
  if call('EXISTS', JOB .. id, SEEN .. id) > 0 then
    local event = load(id)
    if event then return redeliver(event, receipt, flags:find('f')) end
    if call('EXISTS', SEEN .. id) == 1 then
      count(source, 'duplicate')
      return 'duplicate'
    end
  end
  if chunks > 0 and call('LLEN', STAGED .. receipt) ~= chunks then error('the body is gone') end
  if is_repeat(id, source, fingerprint, remember) then
    flags = flags .. 'r'
    count(source, 'repeat')
  end
  if not has_own_index(source, type) then flags = flags .. 'o' end
  -- Redis does not undo a script that fails. The hash, which records the ID, is written last,
  -- and an entry without one is ignored.
  local received = int(now + n)
  local held = repeats == 'review' and flags:find('r')
  if not held then push('RPUSH', QUEUE .. source, id) end
  call('ZADD', index_of({source = source, type = type, flags = flags}, 'queued'), received, id)
  if chunks > 0 then
    call('RENAME', STAGED .. receipt, BODY .. id)
    call('PERSIST', BODY .. id)
    flags = flags .. 'c'
  else
    call('SET', BODY .. id, ARGV[n + 1])
  end
  create(id, source, source .. ' ' .. type .. ' ' .. delivery, 'received', received, 'type', type,
    'flags', flags, 'id', delivery, 'size', int(size), 'receipt', receipt,
    'forget', int(clock[1] + remember))
  count(source, 'accepted')
  if held then
    note(load(id), 'held', review.error)
    dead_letter(load(id), review)
  end
  return 'stored'
end

local results = {}
for n, entry in ipairs(args) do
  local ok, result = pcall(accept, n, unpack(entry))
  results[n] = ok and result or 'error ' .. (result.err or result)
  if entry[10] > 0 then call('UNLINK', STAGED .. entry[5]) end
end
return results
