-- The routing tables that workers have published. A source's events are routed by exactly one: that
-- of the newest live release which serves it. The union of two would run a renamed handler twice.

local MAX_FIELDS = 100000 -- senders choose the types, so their matches are remembered only so far

local releases, live, newest = {routes_tried = 0}, nil, {}
local matches = require('memo')(function() return {} end)

-- Newest first.
function releases.live()
  if not live then
    live = {}
    local found = redis.call('ZRANGE', keys.RELEASES, '0', '-1', 'REV', 'WITHSCORES')
    for n = 1, #found, 2 do
      live[#live + 1] = {name = found[n], rank = tonumber(found[n + 1]), fields = {}}
    end
  end
  return live
end

function releases.named(name)
  for _, release in ipairs(releases.live()) do
    if release.name == name then return release end
  end
end

local function read(release, field)
  local value = release.fields[field]
  if value == nil then
    value = redis.call('HGET', keys.RELEASE .. release.name, field)
    value = value and cmsgpack.unpack(value)
    release.fields[field] = value
  end
  return value
end

-- What the release says of a source, if it serves it.
function releases.service(release, source_name) return read(release, 'source ' .. source_name) end

-- A handler's limits, if the release has it.
function releases.limits(release, source_name, handler)
  return read(release, 'handler ' .. source_name .. ' ' .. handler)
end

function releases.newest(source_name)
  if newest[source_name] == nil then
    newest[source_name] = false
    for _, release in ipairs(releases.live()) do
      if releases.service(release, source_name) then newest[source_name] = release break end
    end
  end
  return newest[source_name]
end

-- As the newest release that has the handler gives them; nil if none has it.
function releases.newest_limits(source_name, handler)
  for _, release in ipairs(releases.live()) do
    local found = releases.limits(release, source_name, handler)
    if found then return found end
  end
end

-- `parts` is a pattern, split at each `*`.
local function fits(parts, text)
  local first, last = parts[1], parts[#parts]
  if #parts == 1 then return text == first end
  local position, finish = #first + 1, #text - #last
  if position > finish + 1 or text:sub(1, #first) ~= first or text:sub(finish + 1) ~= last then
    return false
  end
  for n = 2, #parts - 1 do
    local _, found = text:find(parts[n], position, true)
    if not found or found > finish then return false end
    position = found + 1
  end
  return true
end

local function takes(route, event)
  for _, parts in ipairs(route.globs) do
    if fits(parts, event.type) then return true end
  end
end

local function find_match(release, event)
  local field = 'type ' .. event.source .. ' ' .. event.type
  local names = read(release, field)
  if not names then
    names = {}
    local routes = read(release, 'routes ' .. event.source) or {}
    releases.routes_tried = releases.routes_tried + #routes
    for _, route in ipairs(routes) do
      if takes(route, event) then names[#names + 1] = route.handler end
    end
    local key = keys.RELEASE .. release.name
    if redis.call('HLEN', key) < MAX_FIELDS then redis.call('HSET', key, field, cmsgpack.pack(names)) end
  end
  local set = {}
  for _, name in ipairs(names) do set[name] = true end
  return {names, set}
end

-- The names of the handlers that take the event, as a list and as a set.
function releases.match(release, event)
  local known = matches[release][event.source]
  local found = known[event.type] or find_match(release, event)
  known[event.type] = found
  return found[1], found[2]
end

-- The name of the first `reply` handler that takes the event.
function releases.replier(release, event)
  for _, route in ipairs(read(release, 'replies ' .. event.source) or {}) do
    if takes(route, event) then return route.handler end
  end
end

-- The names that `match` gives, and for a published event those of its tenant's endpoints that take it.
function releases.match_all(release, event)
  local names = releases.match(release, event)
  if event.tenant == '' or event.source ~= 'app' then return names end
  names = {unpack(names)}
  for _, packed in ipairs(redis.call('HVALS', keys.ENDPOINT_ROUTES .. event.tenant)) do
    local route = cmsgpack.unpack(packed)
    if takes(route, event) then names[#names + 1] = route.handler end
  end
  return names
end

return releases
