-- Forgets events past their retention, and under memory pressure the oldest that are done.
-- Arguments: `done` and `unhandled` (seconds to keep), `pressed`, `limit` (events for this call).
-- Returns: how many it forgot.

local due = {}
for _, source in ipairs(call('SMEMBERS', SOURCES)) do
  for status, registry in pairs(KEPT_IN) do
    local keep = status == 'done' and args.pressed and 0 or args[status]
    local found = call('ZRANGE', registry .. source, '-inf', unswept(now - keep * SECOND),
      'BYSCORE', 'LIMIT', '0', int(args.limit), 'WITHSCORES')
    for n = 1, #found, 2 do
      due[#due + 1] = {tonumber(found[n + 1]), found[n], registry .. source, status}
    end
  end
end
table.sort(due, function(a, b) return a[1] < b[1] end)

local total = math.min(#due, args.limit)
for n = 1, total do
  local _, id, registry, status = unpack(due[n])
  local event = load(id)
  if not event then call('UNLINK', BODY .. id) end
  if event and status_of(event) == status then forget(event) else call('ZREM', registry, id) end
end
return total
