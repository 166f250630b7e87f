-- A gate is a semaphore: a key (`limit` 1), a handler's concurrency, or its rate (a place frees
-- itself `window` after it was used). A place that comes free is handed to the oldest waiter.

local admissions_left = 200 -- for one call, to keep it short; a timer goes on from there

local function look_again(gate, time)
  -- An array, since the order of a table's keys could give one gate two timers.
  local fields = {gate.name, gate.limit, gate.window or 0, gate.kind}
  call('ZADD', TIMERS, 'LT', int(time), cjson.encode(fields))
end

local function last_run(gate, outcome)
  local run = call('HGET', ENTITY .. gate.name, outcome)
  return run and cjson.decode(run)
end

-- A `latest` job needs no run of its own if one that started later has fetched its version.
local function collapse(job, run)
  if not run then return false end
  local f = call('HMGET', job.key, 'since', 'version')
  if tonumber(run.began) <= tonumber(f[1] or job.received) then return false end
  if tonumber(run.version) < tonumber(f[2]) then return false end
  note(job, 'collapsed', run.event)
  move(job, 'done', 'ended_at', stamp)
  return true
end

local function free_places(gate)
  if gate.window then call('ZREMRANGEBYSCORE', GATE .. gate.name, '-inf', int(now)) end
  return gate.limit - call('ZCARD', GATE .. gate.name)
end

local release

local function is_not_limit(gate) return gate.kind ~= 'limit' end

-- Several sources can share a limit. One whose jobs nobody will claim must not sit on its places.
local function is_stalled(source)
  return call('SISMEMBER', PAUSED, source) == 1 or call('ZSCORE', SERVED, source) == '0'
end

local function admit(gate)
  local run = gate.kind == 'latest' and last_run(gate, 'done')
  while free_places(gate) > 0 do
    if admissions_left == 0 then return look_again(gate, now) end
    local id = call('ZPOPMIN', WAITERS .. gate.name)[1]
    if not id then break end
    admissions_left = admissions_left - 1
    local job = load(id)
    if job and job.state == 'waiting' and not collapse(job, run) then
      enqueue(job, true)
      if gate.kind == 'limit' and is_stalled(job.source) then
        release(job, is_not_limit)
      else
        call('ZADD', GATE .. gate.name, 'inf', id)
      end
    end
  end
  if gate.window then
    local soonest = call('ZRANGE', GATE .. gate.name, '0', '0', 'WITHSCORES')[2]
    if soonest and soonest ~= 'inf' then look_again(gate, tonumber(soonest)) end
  end
end

-- Gives up a job's places, except at the gates for which `keep` is true.
function release(job, keep)
  if not job.gates then return end
  for _, gate in ipairs(cjson.decode(job.gates)) do
    if not (keep and keep(gate)) and call('ZREM', GATE .. gate.name, job.id) == 1 then
      admit(gate)
    end
  end
end

-- For a source that has just stalled. Its jobs that were handed a place are at the queue's front.
local function vacate_limits(source)
  for _, id in ipairs(call('LRANGE', QUEUE .. source, '0', '499')) do
    local job = load(id)
    if job and job.state == 'queued' then release(job, is_not_limit) end
  end
end

-- Returns when the next timer is due, if any is set.
local function fire_timers()
  local function soonest(key) return call('ZRANGE', key, '0', '0', 'WITHSCORES') end
  local timer = soonest(TIMERS)
  while timer[1] and tonumber(timer[2]) <= now and admissions_left > 0 do
    call('ZREM', TIMERS, timer[1])
    admissions_left = admissions_left - 1
    if timer[1]:sub(1, 1) == '[' then
      local f = cjson.decode(timer[1])
      admit({name = f[1], limit = f[2], window = f[3] > 0 and f[3] or nil, kind = f[4]})
    else
      local scheduled = SCHEDULED .. timer[1]
      local first = soonest(scheduled)
      while first[1] and first[2] * SECOND < now + 1 and admissions_left > 0 do
        admissions_left = admissions_left - 1
        call('ZREM', scheduled, first[1])
        local job = load(first[1])
        if job and (job.state == 'retrying' or job.state == 'waiting') then
          enqueue(job, job.state == 'waiting')
        end
        first = soonest(scheduled)
      end
      if first[1] then call('ZADD', TIMERS, 'LT', int(first[2] * SECOND), timer[1]) end
    end
    timer = soonest(TIMERS)
  end
  return tonumber(timer[2])
end
