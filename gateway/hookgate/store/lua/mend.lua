-- Puts back jobs that are queued but on no queue: a stock worker pops a job before it records
-- that, so a kill in between drops it. A job that is queued twice still runs once.
-- Arguments: `source`. Returns: how many it put back.

local source, mended, looks_left = args.source, 0, 1000
if call('EXISTS', QUEUE .. source, SUSPECTS .. source) > 0 then return 0 end

local function mend(index)
  for _, id in ipairs(looks_left > 0 and call('ZRANGE', index, '0', '99') or {}) do
    local event = load(id)
    if not event then call('ZREM', index, id) end
    for _, job in ipairs(event and jobs_of(event) or {}) do
      looks_left = looks_left - 1
      if is_ready(job) then
        push('RPUSH', list_for(job), job.id)
        mended = mended + 1
      end
    end
  end
end

for _, type in ipairs(call('SMEMBERS', TYPES .. source)) do
  mend(INDEX .. source .. ':queued:' .. type)
  mend(INDEX .. source .. ':retrying:' .. type)
end
return mended
