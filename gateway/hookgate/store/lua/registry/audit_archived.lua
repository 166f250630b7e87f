-- Notes that the archive has these entries of the audit trail, unless they have changed since.

for n, position in ipairs(request.positions) do
  local entry
  for _, key in ipairs(request.trails) do
    entry = entry or redis.call('ZRANGEBYSCORE', key, position, position)[1]
  end
  if (entry or '') == request.entries[n] then redis.call('SREM', request.unarchived, position) end
end
