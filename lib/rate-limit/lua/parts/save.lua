-- Packs the count into `values`, where a later step finds it, and notes how to write it.

local isBlocked = blockedUntil > now
if idleAt <= now then
  expiresAt, writes[key] = 0, DELETE
elseif idleAt > expiresAt or isBlocked then
  -- Setting an expiry doubles the cost of a write, so it is set with some time to spare.
  expiresAt = idleAt + (window < 64000000 and window / 64 or 1000000)
  if expiresAt - now ~= lastLifetime then
    -- Redis counts from a whole millisecond, which may be just before `now`.
    lastLifetime = expiresAt - now
    lastLifetimeText = string.format('%d', math.ceil(lastLifetime / 1000) + 1)
  end
  expiresAt, writes[key] = isBlocked and -now or expiresAt, lastLifetimeText
elseif not writes[key] then
  writes[key] = KEEP_EXPIRY
end
blockedUntil = isBlocked and blockedUntil or capacity
values[key] = pack(HEADER, VERSION, expiresAt, blockedUntil, since, used, at, part, rate) .. tail
