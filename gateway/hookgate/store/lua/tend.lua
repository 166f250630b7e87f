-- Renews leases, takes back the jobs of workers that are gone, and fires timers.
-- Arguments: `renew` (workers), `lease` (seconds), `gone` (worker -> how it ended), `sources` (that
-- the caller serves), and `death` (for a job that keeps killing its process).
-- Returns: the jobs taken back after a crash, as {job, new state}; those sources' suspects.

local LONE_CRASHES_ALLOWED = 3
local OUTAGE, GRACE = 5 * SECOND, 8 * SECOND

local recovered = {}

local function recover(job, worker, how)
  call('ZREM', FAILED .. job.source, job.id) -- where a stock worker puts a job that killed its fork
  local will = call('HGET', job.key, 'will')
  will = will and call('HDEL', job.key, 'will') and cmsgpack.unpack(will)
  if will and will[1] == job.token then
    settle(job, will[2])
  else
    -- Only a job that ran alone is known to be the cause.
    local alone = worker:sub(1, 6) == 'alone-'
    local crashes = call('HINCRBY', job.key, alone and 'lone_crashes' or 'crashes', '1')
    if not alone then job.crashes = crashes end
    note(job, 'crashed', how)
    if alone and crashes >= LONE_CRASHES_ALLOWED then
      dead_letter(job, args.death)
      release(job)
    else
      enqueue(job, true)
    end
    recovered[#recovered + 1] = {job.id, job.state}
  end
  job.token = ''
  call('HSET', job.key, 'token', '')
end

local function recover_all(gone, source)
  for _, entry in ipairs(call('ZRANGE', RUNNING .. source, '0', '-1')) do
    local worker = entry:match('^.+:(.+)%.%d+$')
    if gone[worker or ''] then
      local job = running_job(entry)
      if job then recover(job, worker, gone[worker]) end
      call('ZREM', RUNNING .. source, entry)
    end
  end
end

-- RQ scores its own failures -1: a stock worker could not even start the job, or lost its fork.
local function adopt_failures(source)
  local failed = call('ZRANGE', FAILED .. source, '-1', '-1', 'BYSCORE', 'LIMIT', '0', '50')
  for _, id in ipairs(failed) do
    local job = load(id)
    if job and is_ready(job) then
      local error = 'An RQ worker could not run this job; its traceback is in the RQ dashboard.'
      note(job, 'failed', error)
      dead_letter(job, {cause = 'RQ could not run the job', error = error})
      release(job)
    elseif job and job.state == 'dead' then
      call('ZADD', FAILED .. source, ended, id)
    elseif not job or job.state ~= 'running' then
      call('ZREM', FAILED .. source, id)
      if job then call('HSET', job.key, 'status', RQ_STATUS[job.state]) end
    end
  end
end

for _, worker in ipairs(args.renew) do
  call('ZADD', LEASES, 'XX', int(now + args.lease * SECOND), worker)
end
-- After an outage leases have run out, or soon will, though nobody could have renewed them.
local tended = tonumber(call('SET', TENDED, int(now), 'GET')) or now
local gone, after_outage = args.gone, now - tended > OUTAGE
local horizon = int(after_outage and now + GRACE or now)
for _, worker in ipairs(call('ZRANGE', LEASES, '-inf', horizon, 'BYSCORE')) do
  if after_outage then
    call('ZADD', LEASES, horizon, worker)
  else
    gone[worker] = gone[worker] or 'The worker stopped renewing its lease.'
  end
end
for _, source in ipairs(call('SMEMBERS', SOURCES)) do
  if next(gone) then recover_all(gone, source) end
  adopt_failures(source)
end
for _, source in ipairs(args.sources) do call('ZADD', SERVED, int(now), source) end
local unserved = call('ZRANGE', SERVED, '(0', int(now - args.lease * SECOND), 'BYSCORE')
for _, source in ipairs(not after_outage and unserved or {}) do
  call('ZADD', SERVED, '0', source)
  vacate_limits(source)
end
for worker in pairs(gone) do call('ZREM', LEASES, worker) end
fire_timers()
push_urgent()

local suspects = 0
for _, source in ipairs(call('EXISTS', SUSPENDED) == 0 and args.sources or {}) do
  if call('SISMEMBER', PAUSED, source) == 0 then
    suspects = suspects + call('LLEN', SUSPECTS .. source)
  end
end
return {recovered, suspects}
