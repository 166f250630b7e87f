-- Recording how an attempt ended.

local clock, figures, jobs = require('clock'), require('figures'), require('jobs')

local STEPS_WHEN_FULL = 1
local ERROR_WHEN_FULL = 'Its error is in the log: Redis was nearly full.'

local outcomes = {}

-- A source that has its share of memory keeps no more tracebacks, so retries cannot fill Redis.
local function add_step(event, job, settle, details)
  local step = settle.step
  if settle.state ~= 'done' then
    local memory = require('memory')
    if memory.is_full(require('sources').get(event.source), event) then
      if job.steps and #job.steps >= STEPS_WHEN_FULL then table.remove(job.steps) end
      if details then step.detail = ERROR_WHEN_FULL end
      details = nil
    end
    memory.spend(details and #details or 0)
  end
  if details then
    job.has_details = true
    redis.call('SET', keys.DETAILS .. jobs.id(event, job), details)
  end
  jobs.add_step(event, job, step)
end

local function fail(event, job, settle)
  if job.version then job.tried = require('sources').next_sequence(event.source) end
  job.failing_since = job.failing_since or clock.now
  if settle.postponed then
    job.postponed = job.postponed or clock.now
  else
    job.attempts, job.postponed = (job.attempts or 0) + 1, nil
    figures.count(event.source, 'failed')
  end
  if settle.state == 'dead' then
    jobs.dead_letter(event, job, settle.death)
  else
    job.attempts_left = settle.attempts_left
    jobs.schedule(event, job, 'retrying', clock.now + (settle.delay or 0) * clock.SECOND)
  end
end

-- `details` is the job's packed tracebacks, if this attempt has changed them.
function outcomes.settle(event, job, settle, details)
  local step, state = settle.step, settle.state
  if job.rated then
    require('limits').correct_start(job.rated, jobs.id(event, job) .. ':' .. job.token, step and clock.now - step.duration)
  end
  if step then add_step(event, job, settle, details) end
  if state == 'queued' then return jobs.enqueue(event, job, true) end -- it keeps its attempts and key
  if job.awaited or settle.reply then require('replies').answer(event, job, settle.reply) end
  if settle.down ~= nil and job.counted then require('limits').note_forward(job.counted[1], settle.down) end
  if job.crashes or job.lone_crashes then job.crashes, job.suspect, job.lone_crashes = nil end
  if settle.run and job.began then require('gates').remember_run(event, job, settle.run, state == 'done') end
  if state ~= 'done' then
    fail(event, job, settle)
  elseif job.overtaken then -- a run that had lost its lease ended meanwhile, and may have written last
    jobs.enqueue(event, job, true)
  else
    jobs.move(event, job, 'done')
  end
  if job.gate then
    job.overtaken, job.began = nil, nil
    jobs.release_key(event, job)
  end
end

return outcomes
