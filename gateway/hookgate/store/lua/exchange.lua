-- A worker's one call: applies its operations, then claims jobs, in turn across its sources.
-- Arguments: jobs.py's _Request.
-- Returns: answers to the operations that have one, as {position, word, detail}; the claimed jobs;
-- microseconds until the next timer; whether RQ is suspended; whether more jobs may wait; and the
-- last wake-up's ID.

local MAX_CLAIMED_BYTES = 4 * 2 ^ 20
local token = args.worker .. '.' .. args.number

local function split(job, names)
  local event, present, added = event_of(job), {}, false
  if not job.handler then
    job.handler = names[1]
    call('HSET', job.key, 'handler', job.handler)
  end
  local earlier = jobs_of(event)
  for _, other in ipairs(earlier) do present[other.handler] = 'earlier' end
  for _, name in ipairs(names) do
    if not present[name] then
      local sibling = add_sibling(event, name)
      if job.handler == '' then call('HSET', sibling.key, 'since', int(now)) end
      urgent[#urgent + 1], added = sibling, true
    end
    present[name] = 'matches'
  end
  -- On a replay, a new handler takes over from one that is gone: it was renamed.
  for _, other in ipairs(added and call('HGET', job.key, 'only') == '' and earlier or {}) do
    if present[other.handler] == 'earlier' then call('HSET', other.key, 'replaced', '1') end
  end
end

local function debounce_until(job, gate, entry)
  local entity = ENTITY .. gate.name
  local last = math.max(tonumber(call('HGET', entity, 'last')) or 0, tonumber(job.received))
  call('HSET', entity, 'last', int(last))
  call('EXPIRE', entity, ENTITY_KEPT)
  return math.min(last + entry.debounce * SECOND, job.received + entry.max_wait * SECOND)
end

-- A job that was deleted behind our back, as by `rq empty`, never gives its place up.
local function drop_lost_holder(gate)
  local id = call('ZRANDMEMBER', GATE .. gate.name)
  if id and not id:find(':') and call('EXISTS', JOB .. id) == 0 then
    call('ZREM', GATE .. gate.name, id)
  end
end

local function enter(job, entry)
  local gates, order, quiet = entry.gates, {}, 0
  for n, gate in ipairs(gates) do order[gate.name] = n end
  local function keep_first(count)
    release(job, function(gate) return (order[gate.name] or math.huge) <= count end)
  end
  -- A deploy may have changed its gates, so that it holds one that is gone, or holds them out of
  -- order. A job that waits must hold no later gate, or two could wait for each other.
  keep_first(#gates)
  job.gates, job.handler = cjson.encode(gates), job.handler or entry.handler
  call('HSET', job.key, 'gates', job.gates, 'handler', job.handler, 'version', entry.version)
  if entry.key and call('HSETNX', job.key, 'key', entry.key) == 1 then
    call('ZADD', KEYED .. redis.sha1hex(entry.key), job.received, job.event or job.id)
  end
  if gates[1].kind == 'latest' then
    if collapse(job, last_run(gates[1], 'done')) then
      release(job)
      return 'collapsed'
    end
    local failed, f = last_run(gates[1], 'failed'), call('HMGET', job.key, 'tried', 'since')
    local fresh = math.max(tonumber(f[1]) or 0, tonumber(f[2]) or 0, tonumber(job.received))
    if failed and tonumber(failed.began) > fresh
      and (failed.delay and entry.shares_delay or entry.shares_failure) then
      return 'shared', cjson.encode(failed)
    end
    if entry.debounce then quiet = debounce_until(job, gates[1], entry) end
  end
  for n, gate in ipairs(gates) do
    if not call('ZSCORE', GATE .. gate.name, job.id) then
      if free_places(gate) < 1 or call('EXISTS', WAITERS .. gate.name) == 1 then
        move(job, 'waiting', 'waits', gate.name)
        call('ZADD', DEFERRED .. job.source, 'inf', job.id)
        call('ZADD', WAITERS .. gate.name, job.received, job.id)
        keep_first(n)
        drop_lost_holder(gate)
        admit(gate)
        return 'waiting'
      end
      call('ZADD', GATE .. gate.name, 'inf', job.id)
    end
    if quiet > now then
      schedule(job, 'waiting', quiet)
      keep_first(1)
      return 'waiting'
    end
  end
  local last = gates[#gates]
  if last.window then
    call('ZREM', GATE .. last.name, job.id)
    call('ZADD', GATE .. last.name, int(now + last.window), job.id .. ':' .. job.token)
    look_again(last, now + last.window)
  end
  call('HSET', job.key, 'began', int(now), 'entered', job.token)
  return 'go'
end

-- A `latest` run that lost its lease may have written old state last, so another must follow it.
local function follow_stale_run(job)
  call('HSET', job.key, 'since', int(now))
  if job.state == 'running' then call('HSET', job.key, 'overtaken', '1') end
  if job.state == 'done' then enqueue(job, true) end
end

local function apply(operation)
  local kind, job = operation.op, load(operation.job)
  if not job then return 'stale' end
  if job.token ~= operation.token then
    if operation.run then follow_stale_run(job) end
    return 'stale'
  end
  if job.state ~= 'running' then return kind ~= 'settle' and 'waiting' or nil end -- sent twice
  if kind == 'settle' then
    settle(job, operation)
  elseif kind == 'split' then
    split(job, operation.handlers)
    return 'go'
  elseif kind == 'will' then
    call('HSET', job.key, 'will', cmsgpack.pack({job.token, operation.outcome}))
  elseif call('HGET', job.key, 'entered') == job.token then
    return 'go'
  else
    return enter(job, operation)
  end
end

-- Jobs claimed by a call whose reply was lost: the worker has never heard of them.
local function return_unknown(held)
  local known = {}
  for _, entry in ipairs(held) do known[entry] = true end
  for _, source in ipairs(args.sources) do
    for _, entry in ipairs(call('ZRANGE', RUNNING .. source, '0', '-1')) do
      local worker, number = entry:match('^.+:(.+)%.(%d+)$')
      if worker == args.worker and tonumber(number) < args.number and not known[entry] then
        local job = running_job(entry)
        if job then enqueue(job, true) end
      end
    end
  end
end

-- RQ's tools can put a job on a queue whatever its state, so an entry alone proves nothing.
local function may_run(job)
  if job.state == 'dead' and not call('ZSCORE', FAILED .. job.source, job.id) then
    refresh(job, 'requeued')
    return true
  end
  return is_ready(job)
end

-- A waiter that was handed its last place need not ask again, unless starting must be recorded.
local function gates_held(job)
  for _, gate in ipairs(cjson.decode(job.gates)) do
    if gate.kind == 'latest' or gate.window or not call('ZSCORE', GATE .. gate.name, job.id) then
      return false
    end
  end
  return job.gates
end

local claims, claimed_bytes = {}, 0

local function claim(id)
  local job = load(id)
  if not job then return end
  if not may_run(job) then return call('HSET', job.key, 'status', RQ_STATUS[job.state]) end
  local event = event_of(job)
  move(job, 'running', 'token', token, 'started_at', stamp, 'worker_name', args.worker)
  job.token = token
  soon('ZADD', RUNNING .. job.source, 'inf', id .. ':' .. token)
  local payload = not event.flags:find('c') and call_now('GET', BODY .. event.id) or ''
  claimed_bytes = claimed_bytes + event.size
  local fields = {id, job.source, event.delivery, job.type, job.received, event.flags, payload}
  if job.handler or job.log > 0 then
    local f = call_now('HMGET', job.key, 'attempts', 'postponed', 'only', 'replaced')
    local postponed_for, held = f[2] and int(now - f[2]), job.gates and gates_held(job)
    fields[8] = {event.id, job.handler, f[1], postponed_for, f[3], f[4], held}
  end
  claims[#claims + 1] = fields
end

local function claim_in_turn()
  local paused, open = {}, {}
  for _, source in ipairs(call('SMEMBERS', PAUSED)) do paused[source] = true end
  for _, source in ipairs(args.sources) do
    if not paused[source] then open[#open + 1] = (args.alone and SUSPECTS or QUEUE) .. source end
  end
  local pops_left = args.want + 500 -- entries may be stray
  while #open > 0 do
    local share, still_open = math.min(math.ceil((args.want - #claims) / #open), 16), {}
    for _, list in ipairs(open) do
      local room = math.min(share, args.want - #claims)
      if room <= 0 or pops_left <= 0 then return true end
      local ids = call_now('LPOP', list, int(room)) or {}
      for n, id in ipairs(ids) do
        if claimed_bytes > MAX_CLAIMED_BYTES then
          for rest = #ids, n, -1 do call('LPUSH', list, ids[rest]) end
          return true
        end
        claim(id)
      end
      pops_left = pops_left - #ids
      if #ids == room then still_open[#still_open + 1] = list end
    end
    open = still_open
  end
  return false
end

-- A stock worker has already popped its job, and knows nothing of pauses.
local function claim_popped(id)
  local job = load(id)
  if job and call('SISMEMBER', PAUSED, job.source) == 1 and may_run(job) then
    schedule(job, 'waiting', now + 5 * SECOND)
  else
    claim(id)
  end
end

local answers = {}
for position, operation in ipairs(args.operations) do
  local word, detail = apply(operation)
  if word then answers[#answers + 1] = {position - 1, word, detail or ''} end
end
if args.held then return_unknown(args.held) end
local next_timer = fire_timers()
push_urgent()

local suspended, more = call('EXISTS', SUSPENDED), false
if args.popped then
  claim_popped(args.popped)
elseif suspended == 0 then
  more = args.want == 0 or claim_in_turn()
end
if #claims > 0 then call('ZADD', LEASES, 'GT', int(now + args.lease * SECOND), args.worker) end
local wait = math.max((next_timer or now + 60 * SECOND) - now, 0)
local wake = call('XREVRANGE', WAKE, '+', '-', 'COUNT', '1')[1]
return {answers, claims, wait, suspended, more and 1 or 0, wake and wake[1] or '0'}
