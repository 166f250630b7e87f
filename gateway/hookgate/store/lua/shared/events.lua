-- Events' records. A script changes them in memory, and `save` then brings the indexes, the counts
-- and the log of endings into line with each one's status, which is the worst of its jobs' states.

local clock, figures = require('clock'), require('figures')
local memo, sources, writes = require('memo'), require('sources'), require('writes')

local MAX_TYPES = 500 -- a source's further types share one index
local BADNESS = {done = 1, unhandled = 2, waiting = 3, queued = 3, running = 4, retrying = 5, dead = 6}
local STATUSES = {'done', 'unhandled', 'queued', 'running', 'retrying', 'dead'}
local ENDED = {done = true, unhandled = true}
local COUNTED_AS = {queued = 'queued', running = 'queued', retrying = 'retrying', dead = 'dead'} -- for tenants

local format = string.format
local events = {ENDED = ENDED, packed = {}}
local loaded, changed, is_changed, record_keys = {}, {}, {}, {}
local endings, tenant_weights = memo(function() return {time = 0} end), memo(function() return 0 end)
local tenant_counts = memo(function() return 0 end)

-- Reading the items after the array's 3-byte header fills the table at once, not by six regrowths.
local function unpack_record(packed) return {select(2, cmsgpack.unpack_limit(packed, 100, 3))} end

-- Loads those that are not loaded yet, with one command. A name comes once for each of its jobs.
function events.fetch(names)
  local wanted, wanted_keys, is_wanted, count = {}, {}, {}, 0
  for n = 1, #names do
    local name = names[n]
    if loaded[name] == nil and not is_wanted[name] then
      count, is_wanted[name] = count + 1, true
      local key = keys.EVENT .. name
      wanted[count], wanted_keys[count], record_keys[name] = name, key, key
    end
  end
  if count == 0 then return end
  local found = redis.call('MGET', unpack(wanted_keys))
  for n = 1, count do loaded[wanted[n]] = found[n] and unpack_record(found[n]) end
end

-- False if there is none.
function events.get(name)
  if loaded[name] == nil then events.fetch({name}) end
  return loaded[name]
end

-- A job's ID is its event's name, which ends in 32 hex digits, and then "-number" if it has one.
function events.name_of(id)
  local dash = id:find('-', -8, true)
  if dash then return id:sub(1, dash - 1), tonumber(id:sub(dash + 1)) end
  return id
end

function events.touch(event)
  if not is_changed[event] then is_changed[event], changed[#changed + 1] = true, event end
end

function events.status_of(event)
  local worst, all = 1, event.jobs
  for n = 1, #all do
    local job = all[n]
    if BADNESS[job.state] > worst then worst = BADNESS[job.state] end
  end
  return STATUSES[worst]
end

local indexes = memo(function() return {} end)

-- Running events are listed with the queued ones, which saves two changes of index for each.
local function index_of(event, status)
  local event_type = event.shares_index and '' or event.type
  local known = indexes[event.source][event_type]
  known[status] = known[status]
    or keys.INDEX .. event.source .. ':' .. (status == 'running' and 'queued' or status) .. ':' .. event_type
  return known[status]
end

local function tenant_index_of(event) return keys.TENANT_INDEX .. event.source .. ':' .. event.tenant end

local has_own_index = memo(function(source_name, event_type)
  local types = keys.TYPES .. source_name
  if redis.call('SISMEMBER', types, event_type) == 1 then return true end
  local has_room = redis.call('SCARD', types) < MAX_TYPES
  redis.call('SADD', types, has_room and event_type or '')
  redis.call('SADD', keys.SOURCES, source_name)
  return has_room
end)

function events.add(event)
  event.shares_index, loaded[event.name] = not has_own_index[event.source][event.type], event
  events.touch(event)
  if event.twin_of ~= '' then writes.add('ZADD', keys.TWINS .. event.twin_of, event.received, event.name) end
  if event.tenant ~= '' then writes.add('ZADD', tenant_index_of(event), event.received, event.name) end
end

local function weigh(source, event, weight)
  source.weight = source.weight + weight
  if event.tenant ~= '' then
    local of_source = tenant_weights[event.source]
    of_source[event.tenant] = of_source[event.tenant] + weight
  end
end

local function count_for_tenant(event, status, amount)
  if not COUNTED_AS[status] then return end
  local counts = tenant_counts[event.source .. ':' .. COUNTED_AS[status]]
  counts[event.tenant] = counts[event.tenant] + amount
end

local function log_ending(event)
  local group = endings[event.source][event.status]
  group[#group + 1] = event.name
  if event.changed > group.time then group.time = event.changed end
end

-- '' stands for no status: an event that is new, or gone.
local function relist(event, new)
  local old, source = event.status, sources.edit(event.source)
  local counts = source.counts
  event.status = new
  if old ~= '' then counts[old] = counts[old] - 1 end
  if new ~= '' then counts[new] = counts[new] + 1 end
  if (old == 'queued' and new == 'running') or (old == 'running' and new == 'queued') then return end
  if event.tenant ~= '' then
    count_for_tenant(event, old, -1)
    count_for_tenant(event, new, 1)
  end
  if old ~= '' then writes.add('ZREM', index_of(event, old), event.name) end
  if old ~= '' and old ~= 'done' and (new == '' or new == 'done') then
    weigh(source, event, -event.weight)
  elseif new ~= '' and new ~= 'done' and (old == '' or old == 'done') then
    weigh(source, event, event.weight)
  end
  if new == '' then return end
  writes.add('ZADD', index_of(event, new), format('%d', event.received), event.name)
  if old ~= '' then
    event.changed = clock.now
    if ENDED[new] or new == 'dead' then figures.count(event.source, new) end
  end
  if ENDED[new] then log_ending(event) elseif not source.watched then sources.watch(source) end
end

function events.remove(event)
  relist(event, '')
  loaded[event.name], is_changed[event] = false, nil
  writes.unlink(keys.EVENT .. event.name)
  writes.unlink(keys.BODY .. event.name)
  if event.twin_of ~= '' then writes.add('ZREM', keys.TWINS .. event.twin_of, event.name) end
  if event.tenant ~= '' then writes.add('ZREM', tenant_index_of(event), event.name) end
end

function events.save()
  local saving, packed = changed, events.packed
  changed = {}
  for n = 1, #saving do
    local event = saving[n]
    if is_changed[event] then
      is_changed[event] = nil
      local status = events.status_of(event)
      if status ~= event.status then relist(event, status) end
      local record = cmsgpack.pack(event)
      packed[event] = record
      writes.set(record_keys[event.name] or keys.EVENT .. event.name, record)
    end
  end
  for name, groups in pairs(endings) do
    endings[name] = nil
    for status, group in pairs(groups) do
      writes.call('ZADD', keys.ENDINGS .. name .. ':' .. status, group.time, table.concat(group, ' '))
      writes.call('ZADD', keys.OLDEST .. status, 'LT', group.time, name)
    end
  end
  for name, counts in pairs(tenant_counts) do
    tenant_counts[name] = nil
    local key = keys.TENANT_COUNTS .. name
    for tenant, amount in pairs(counts) do
      if (tonumber(writes.call('ZINCRBY', key, amount, tenant)) or 0) <= 0 then writes.add('ZREM', key, tenant) end
    end
    writes.flush(key)
  end
  for name, weights in pairs(tenant_weights) do
    tenant_weights[name] = nil
    for tenant, weight in pairs(weights) do
      local key = keys.TENANT_WEIGHTS .. name
      if writes.call('HINCRBY', key, tenant, weight) == 0 then writes.call('HDEL', key, tenant) end
    end
  end
end

return events
