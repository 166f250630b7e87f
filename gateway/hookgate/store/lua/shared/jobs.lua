-- A job's hash, and the one way its state changes. An event is its first handler's job; each
-- further handler has a sibling job, "<event>-<n>". Our `state` is the truth, and RQ's `status`
-- mirrors it, since RQ's tools write that field too.

local RQ_STATUS = {
  queued = 'queued', waiting = 'deferred', running = 'started', retrying = 'scheduled',
  done = 'finished', unhandled = 'finished', dead = 'failed',
}
local LISTED_AS = {
  queued = 'queued', waiting = 'queued', running = 'queued', retrying = 'retrying',
  done = 'done', unhandled = 'unhandled', dead = 'dead',
}
local KEPT_IN = {done = FINISHED, unhandled = UNHANDLED}
local ATTEMPTS_KEPT = 50

-- Ordered by time, yet below the range that RQ's registries sweep.
local function unswept(time) return string.format('%.3f', time / SECOND - 1e10) end

local ended = unswept(now)
local loaded = {}

local function load(id)
  if loaded[id] then return loaded[id] end
  local key = JOB .. id
  local f = call_now('HMGET', key, 'state', 'origin', 'received', 'type', 'flags', 'token', 'event',
    'handler', 'siblings', 'log', 'gates', 'crashes', 'id', 'size')
  if not f[1] then return nil end
  local job = {
    id = id, key = key, state = f[1], source = f[2]:sub(#ORIGIN + 1), received = f[3], type = f[4],
    flags = f[5] or '', token = f[6], event = f[7], handler = f[8], siblings = f[9],
    log = tonumber(f[10]) or 0, gates = f[11], crashes = tonumber(f[12]),
    delivery = f[13] or '', size = f[14] or 0,
  }
  loaded[id] = job
  return job
end

local function event_of(job) return job.event and load(job.event) or job end

local function jobs_of(event)
  local jobs = {event}
  for n = 1, tonumber(event.siblings) or 0 do jobs[#jobs + 1] = load(event.id .. '-' .. n) end
  return jobs
end

-- The job of a RUNNING entry, unless it has ended or been claimed again since.
local function running_job(entry)
  local id, token = entry:match('^(.+):(.+)$')
  local job = load(id)
  return job and job.state == 'running' and job.token == token and job
end

-- Stock tools print a description as it is, in terminals and in HTML.
local function describe(text) return (text:gsub('[^%w _.:/@=+-]', '?')) end

local function create(id, source, description, ...)
  -- Redis keeps a hash compact while no value passes 64 bytes.
  call_now('HSET', JOB .. id, 'state', 'queued', 'origin', ORIGIN .. source, 'status', 'queued',
    'data', '["hookgate_workers.run",null,[],{}]', 'description', describe(description:sub(1, 64)),
    'created_at', stamp, 'enqueued_at', stamp, 'timeout', '-1', 'result_ttl', '-1',
    'failure_ttl', '-1', ...)
end

-- Returns the fields that add a line to a job's history, for the caller to write.
local function history(job, line, detail)
  job.log = job.log + 1
  local n, dropped = job.log, job.log - ATTEMPTS_KEPT
  if dropped > 0 then call('HDEL', job.key, 'a' .. dropped, 'e' .. dropped) end
  if detail then call('HSET', job.key, 'e' .. n, detail) end
  return 'log', int(n), 'a' .. n, line
end

local function note(job, word, detail)
  call('HSET', job.key, history(job, int(now) .. ' 0 0 ' .. word, detail))
end

local function index_of(event, status)
  local type = event.flags ~= '' and event.flags:find('o') and '' or event.type
  return INDEX .. event.source .. ':' .. status .. ':' .. type
end

local function unlist(event, status)
  soon('ZREM', index_of(event, status), event.id)
  if KEPT_IN[status] then soon('ZREM', KEPT_IN[status] .. event.source, event.id) end
end

local function relist(event, old, new)
  if old == new then return end
  unlist(event, old)
  soon('ZADD', index_of(event, new), event.received, event.id)
  if KEPT_IN[new] then soon('ZADD', KEPT_IN[new] .. event.source, ended, event.id) end
  if KEPT_IN[new] or new == 'dead' then
    count(event.source, new)
  else -- a bulk action spares an event that took this status after its count
    call_now('HSET', event.key, 'listed', int(now))
  end
end

-- An event with siblings is listed under the worst of their states, which it keeps count of.
local function restate(event)
  local f = call_now('HMGET', event.key, 'overall', 'n_dead', 'n_retrying', 'n_queued')
  local own, worst = LISTED_AS[event.state], nil
  for n, status in ipairs({'dead', 'retrying', 'queued'}) do
    if own == status or (tonumber(f[n + 1]) or 0) > 0 then worst = status break end
  end
  worst = worst or own
  if worst ~= f[1] then
    call_now('HSET', event.key, 'overall', worst)
    relist(event, f[1], worst)
  end
end

local function status_of(event)
  return event.siblings and call('HGET', event.key, 'overall') or LISTED_AS[event.state]
end

-- Takes a job out of whatever its state put it in.
local function leave(job)
  local state, source = job.state, job.source
  if state == 'running' then
    soon('ZREM', RUNNING .. source, job.id .. ':' .. job.token)
  elseif state == 'retrying' or state == 'waiting' then
    call('ZREM', SCHEDULED .. source, job.id)
    if call('ZREM', DEFERRED .. source, job.id) == 1 then
      call('ZREM', WAITERS .. call('HGET', job.key, 'waits'), job.id)
    end
  elseif state == 'dead' then
    call('ZREM', FAILED .. source, job.id)
    local cause = call('HGET', job.key, 'cause')
    call('ZREM', DEAD .. cause, job.id)
    if call('EXISTS', DEAD .. cause) == 0 then call('HDEL', CAUSES, cause) end
  end
end

-- The further arguments are fields to write with the state.
local function move(job, state, ...)
  leave(job)
  local old, new = LISTED_AS[job.state], LISTED_AS[state]
  job.state = state
  call_now('HSET', job.key, 'state', state, 'status', RQ_STATUS[state], ...)
  if old == new then return end
  if job.event then
    local event = load(job.event)
    if not event then return end
    call_now('HINCRBY', event.key, 'n_' .. old, '-1')
    call_now('HINCRBY', event.key, 'n_' .. new, '1')
    restate(event)
  elseif job.siblings then
    restate(job)
  else
    relist(job, old, new)
  end
end
