-- How an attempt ends, and how an event does.

local ENTITY_KEPT = '3600' -- seconds; forgetting a run costs one more fetch

local function remember_run(job, run, succeeded)
  run.began, run.event = call('HGET', job.key, 'began'), event_of(job).delivery
  local entity = ENTITY .. cjson.decode(job.gates)[1].name
  call('HSET', entity, succeeded and 'done' or 'failed', cjson.encode(run))
  call('EXPIRE', entity, ENTITY_KEPT)
end

-- `outcome` is a Settle from operations.py.
local function settle(job, outcome)
  local state = outcome.state
  if state == 'queued' then -- handed back: it keeps its attempts, and its turn at its gates
    if outcome.line then call('HSET', job.key, history(job, outcome.line, outcome.detail)) end
    return enqueue(job, true)
  end
  job.handler = job.handler or outcome.handler
  if job.crashes then
    call('HDEL', job.key, 'crashes', 'lone_crashes')
    job.crashes = nil
  end
  if outcome.run and job.gates then remember_run(job, outcome.run, state == 'done') end
  if not outcome.line then
    move(job, state, 'ended_at', stamp)
  elseif state == 'done' then
    move(job, state, 'ended_at', stamp, 'handler', job.handler,
      history(job, outcome.line, outcome.detail))
  else
    call('HSET', job.key, 'tried', int(now), history(job, outcome.line, outcome.detail))
    if job.handler then call('HSET', job.key, 'handler', job.handler) end
    if outcome.postponed then
      call('HSETNX', job.key, 'postponed', int(now))
    else
      call('HINCRBY', job.key, 'attempts', '1')
      call('HDEL', job.key, 'postponed')
      count(job.source, 'failed')
    end
    if state == 'dead' then
      dead_letter(job, outcome.death)
    else
      schedule(job, state, now + (outcome.delay or 0) * SECOND)
    end
  end
  if job.gates then
    -- A run that had lost its lease ended during this one, so its write may be the last.
    if call('HDEL', job.key, 'overtaken') == 1 and state == 'done' then enqueue(job, true) end
    release(job)
  end
end

-- Removes an event, but remembers its ID for the rest of its window.
local function forget(event)
  local jobs = jobs_of(event)
  local until_time = call('HGET', event.key, 'forget')
  unlist(event, status_of(event))
  for _, job in ipairs(jobs) do
    leave(job)
    local key = job.gates and call('HGET', job.key, 'key')
    if key then call('ZREM', KEYED .. redis.sha1hex(key), event.id) end
    release(job)
    call('UNLINK', job.key, RESULTS .. job.id, BODY .. job.id)
    loaded[job.id] = nil
  end
  if tonumber(until_time) > now / SECOND then
    call('SET', SEEN .. event.id, '1', 'EXAT', until_time)
  end
end
