-- Records deliveries' IDs and queues their jobs, in one step. Payloads follow in ARGV, unless staged.
-- Returns, for each entry: stored, duplicate, revived, filtered, reused (its signature belongs to
-- another event) or full (its source or tenant has its share of memory). The first three end in
-- ' awaited' if a handler's reply will come to the entry's mailbox.

local clock, events, figures = require('clock'), require('events'), require('figures')
local ids, lanes, memory = require('ids'), require('lanes'), require('memory')
local rq, sources, writes = require('rq'), require('sources'), require('writes')

local created = {}

-- What to remember an ID of this type by, and a fingerprint.
local values = require('memo')(function(seconds, event_type)
  local tag = ids.tag(event_type)
  return {tag = tag, id = ids.value(seconds, tag), fingerprint = ids.value(seconds, 0)}
end)

local function redeliver(event, again_event)
  events.touch(event) -- the write also gives WAIT something to wait for
  if event.receipt == again_event.receipt then -- our own call, sent again
    return event.duplicates > 0 and 'duplicate' or 'stored'
  end
  event.receipt, event.duplicates = again_event.receipt, event.duplicates + 1
  event.duplicate_at = clock.now
  local result = 'duplicate'
  for _, job in ipairs(again_event.fetched and {} or event.jobs) do
    if job.state == 'unhandled' or (job.state == 'dead' and not job.rejected) then
      require('jobs').run_again(event, job, 'redelivered')
      result = 'revived'
    end
  end
  figures.count(event.source, result)
  return result
end

-- Where the signature does not cover the event, it is bound to the first ID that it came with.
local function is_reused(entry, event, source, value)
  local binding = redis.sha1hex(entry.fingerprint .. event.name:sub(-16))
  if ids.find(source, entry.fingerprint) then return not ids.find(source, binding) end
  ids.add(source, binding, value)
  ids.add(source, entry.fingerprint, value)
end

local function store(n, entry, event, source)
  local job = event.jobs[1]
  created[#created + 1] = event.name
  if entry.chunks > 0 then
    local staged = keys.STAGED .. event.receipt
    if redis.call('LLEN', staged) ~= entry.chunks then error('a staged body is gone') end
    redis.call('RENAME', staged, keys.BODY .. event.name)
    redis.call('PERSIST', keys.BODY .. event.name)
  else
    writes.set(keys.BODY .. event.name, ARGV[n + 1])
  end
  source.sequence = source.sequence + 1
  event.sequence, event.received = source.sequence, clock.now + n
  events.add(event)
  rq.create(event.source, event.name)
  figures.count(event.source, 'accepted')
  if event.is_repeat then figures.count(event.source, 'repeat') end
  if event.is_repeat and entry.repeats == 'review' then
    local death = request.review
    require('jobs').note(event, job, 'held', death.error)
    require('jobs').dead_letter(event, job, death)
    figures.count(event.source, 'dead')
    event.changed = clock.now
  elseif source.replies and entry.wait > 0 and require('replies').route(event, job, entry) then
    return 'stored awaited'
  else
    lanes.push(event, job, event.name)
  end
  return 'stored'
end

local function accept(n, entry, event, source)
  local value = values[entry.remember][event.type]
  local known_event, tag = events.get(event.name), nil
  if known_event then
    if entry.any_type or known_event.type == event.type then return redeliver(known_event, event) end
  elseif memory.admits(source, event) then
    tag = ids.add(source, event.name, value.id)
    if not tag then
      if entry.fingerprint ~= '' and entry.repeats ~= 'refuse' then
        event.is_repeat = ids.add(source, entry.fingerprint, value.fingerprint) ~= nil
      end
      return store(n, entry, event, source)
    end
  else
    tag = ids.find(source, event.name)
    if not tag then
      source.refused_at = clock.now
      return 'full'
    end
  end
  if tag and (entry.any_type or tag == 0 or tag == value.tag) then
    local _, fate = ids.find(source, event.name)
    if fate == fates.ARCHIVED and not event.fetched then redis.call('HINCRBY', keys.REDELIVERIES, event.name, '1') end
    figures.count(event.source, 'duplicate')
    return 'duplicate'
  end
  -- The same ID with another type is another event: its twin, named after both.
  ids.extend(source, event.name, entry.remember)
  entry.any_type = true
  if event.twin_of == '' then event.twin_of = event.name end
  event.name = event.source .. '-' .. redis.sha1hex(event.name .. event.type):sub(1, 32)
  return accept(n, entry, event, source)
end

local function accept_all()
  local entries, names, results = request.entries, {}, {}
  for n, entry in ipairs(entries) do
    local event = entry.event
    names[n] = event.name
  end
  events.fetch(names)
  for n, entry in ipairs(entries) do
    local event = entry.event
    local source = sources.edit(event.source)
    if entry.repeats == 'refuse' and entry.fingerprint ~= ''
      and is_reused(entry, event, source, values[entry.remember][event.type].fingerprint) then
      results[n] = 'reused'
    elseif entry.filtered then
      figures.count(event.source, 'filtered')
      results[n] = 'filtered'
    else
      results[n] = accept(n, entry, event, source)
      local is_known = source.replies and event.sequence == 0 and results[n] ~= 'full'
      if is_known and entry.wait > 0 and require('replies').again(event.name, entry, event.receipt) then
        results[n] = results[n] .. ' awaited'
      end
    end
    if entry.chunks > 0 then redis.call('UNLINK', keys.STAGED .. event.receipt) end
  end
  save()
  return results
end

-- First, so that `ids.undo` finds each entry where it was put.
local function grow_buckets()
  local last
  for _, entry in ipairs(request.entries) do
    local event = entry.event
    if event.source ~= last then ids.grow(sources.edit(event.source)) end
    last = event.source
  end
end

require('arrivals').note(#request.entries)
grow_buckets()
local ok, results = pcall(accept_all)
if ok then return results end
-- Redis does not undo a script that fails, and an ID with no event would lose the sender's retry.
discard_changes()
ids.undo()
for _, name in ipairs(created) do redis.call('UNLINK', keys.BODY .. name, keys.JOB .. name, keys.JOB .. name .. '-1') end
error(results, 0)
