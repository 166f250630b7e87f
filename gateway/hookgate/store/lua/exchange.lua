-- A worker's one call: applies its operations, then claims jobs. Tracebacks follow in ARGV.
-- Returns: an Exchanged, each claimed event's record and payload, and each claim's tracebacks.

local claims, clock, events = require('claims'), require('clock'), require('events')
local jobs, outcomes, writes = require('jobs'), require('outcomes'), require('writes')

local exchange, answers = request, {}
writes.errors = {}

local function details_of(settle) return settle.details_at and ARGV[settle.details_at + 2] end

-- A `latest` run that lost its lease may have written old state last, so another must follow it.
local function follow_stale_run(event, job)
  job.since = require('sources').next_sequence(event.source)
  events.touch(event)
  if job.state == 'running' then job.overtaken = true end
  if job.state == 'done' then jobs.enqueue(event, job, true) end
end

local function enter(event, job, operation)
  if job.entered == job.token then return 'go' end -- sent twice
  local rates = job.rated
  local word, run = require('gates').enter(event, job, operation)
  if word == 'go' then
    job.entered = job.token
  elseif rates then
    require('limits').correct_start(rates, operation.job .. ':' .. operation.token)
  end
  return word, run
end

local function apply(operation)
  local job, event = jobs.get(operation.job)
  if not job then return 'stale' end
  if job.token ~= operation.token then
    if operation.run then follow_stale_run(event, job) end
    return 'stale'
  end
  if job.state ~= 'running' then return operation.op == 'enter' and 'waiting' or nil end -- sent twice
  if operation.op == 'settle' then
    job.entered = nil
    outcomes.settle(event, job, operation, operation.details_at and details_of(operation))
  elseif operation.op == 'defer' then
    local settle = operation.outcome
    job.deferred = settle
    events.touch(event)
    if settle.details_at then
      job.has_details = true
      redis.call('SET', keys.DETAILS .. operation.job, details_of(settle))
    end
  else
    return enter(event, job, operation)
  end
end

-- An operation that fails is not tried again, so its job becomes a dead letter.
local function give_up(operation, problem)
  table.insert(writes.errors, operation.job .. ': ' .. (problem.err or problem))
  local job, event = jobs.get(operation.job)
  if job and job.token == operation.token and not events.ENDED[job.state] then
    local text = 'Redis could not record this attempt: the worker has logged why.'
    jobs.note(event, job, 'failed', text)
    jobs.dead_letter(event, job, {cause = 'Redis could not record an attempt', error = text})
    jobs.release_key(event, job)
  end
end

local function apply_all(operations)
  local ids = {}
  for n, operation in ipairs(operations) do ids[n] = operation.job end
  jobs.fetch(ids)
  for n, operation in ipairs(operations) do
    local ok, word, run = pcall(apply, operation)
    if not ok then
      pcall(give_up, operation, word)
      word = 'failed'
    end
    if word then answers[#answers + 1] = {position = n - 1, word = word, run = run} end
  end
end

-- Jobs claimed by a call whose reply was lost: the worker has never heard of them.
local function return_unknown(held)
  local known = {}
  for _, entry in ipairs(held) do known[entry] = true end
  require('running').each(exchange.worker, function(event, job, entry)
    if not known[entry] and tonumber(job.token:match('%d+$')) < exchange.number then
      jobs.enqueue(event, job, true)
    end
  end)
end

local function reply_with_claims(reply)
  local claimed, numbers, spare, body_keys, used = claims.claimed, {}, {}, {}, {}
  local positions, position_of, sent = {}, {}, {}
  for n = 1, #claimed do
    local event, job = claimed[n][1], claimed[n][2]
    if not position_of[event] then
      local count = #sent + 1
      position_of[event], sent[count], body_keys[count] = count - 1, event, keys.BODY .. event.name
    end
    numbers[n], positions[n] = job.number or 0, position_of[event]
    if claimed[n][3] then spare[#spare + 1] = n - 1 end
    if not used[event.source] then
      used[event.source] = true
      writes.add('SADD', keys.CLAIMED_FROM .. exchange.worker, event.source)
    end
  end
  if claimed[1] then
    redis.call('ZADD', keys.LEASES, 'GT', clock.now + exchange.lease * clock.SECOND, exchange.worker)
  end
  local wake = redis.call('XREVRANGE', keys.WAKE, '+', '-', 'COUNT', '1')[1]
  save()
  reply.numbers, reply.spare, reply.errors, reply.last_wake = numbers, spare, writes.errors, wake and wake[1]
  reply.events = positions
  local packed, details = {}, {}
  for n = 1, #sent do packed[n] = events.packed[sent[n]] end
  for n = 1, #claimed do
    local event, job = claimed[n][1], claimed[n][2]
    if job.has_details then details[#details + 1] = redis.call('GET', keys.DETAILS .. jobs.id(event, job)) end
  end
  -- A large payload is a list of pieces, for which MGET gives nil: the worker reads it itself.
  local payloads = claimed[1] and redis.call('MGET', unpack(body_keys)) or {}
  return {cmsgpack.pack(reply), table.concat(packed), payloads, details}
end

apply_all(exchange.operations)
if exchange.held then return_unknown(exchange.held) end
local next_time = require('timers').fire()
local reply = {answers = answers, now = clock.now, suspended = redis.call('EXISTS', keys.SUSPENDED) == 1}
if exchange.release then
  reply.published = claims.begin(exchange)
  if reply.published and exchange.popped then
    claims.popped(exchange.popped)
  elseif reply.published and not reply.suspended then
    claims.in_turn()
  end
  next_time = math.min(next_time, claims.opens_at)
  local serving = require('serving')
  reply.more, reply.more_without_room = serving.more, serving.more_without_room
  reply.unhandled = require('routing').unhandled
end
reply.next_timer = math.min(math.max(next_time - clock.now, 0) / clock.SECOND, 60)
return reply_with_claims(reply)
