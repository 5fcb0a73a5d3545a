-- Takes up the count at `key`, and brings it to the present.

local stored, changed, idleAt, version = values[key], false, now, nil
if stored and key ~= NO_KEY and #stored >= HEADER_SIZE then
  version, expiresAt, blockedUntil, since, used, at, part, rate = unpackFrom(HEADER, stored)
end
if
  version == VERSION
  and not (expiresAt + blockedUntil + at + used + rate < OUT_OF_RANGE and at >= 0 and rate >= 0)
then
  -- A reset is how a corrupt value is cleared.
  version = assert(action == RESET)
end
if version == VERSION then
  tail = #stored > HEADER_SIZE and string.sub(stored, HEADER_SIZE + 1) or ''
else
  expiresAt, blockedUntil, since, used, at, part, rate, tail = 0, 0, 0.5, 0, 0, 0, 0, ''
end

-- After the clock has stepped back, all times move back, as if the count had been written just now.
if at > now + AHEAD or -expiresAt > now + AHEAD then
  local step = math.max(at, -expiresAt) - now
  blockedUntil, since, at = math.max(0, blockedUntil - step), since - step, math.max(0, at - step)
  expiresAt, part, changed = 0, windowEnd or part, true
  if itemSize then
    local items, first = tail, #tail % itemSize + 1
    tail = items:sub(1, first - 1)
    for from = first, #items, itemSize do
      local time = pack('<d', unpackFrom('<d', items, from) - step)
      tail = tail .. time .. items:sub(from + 8, from + itemSize - 1)
    end
  end
end

if used > 0 and action ~= RESET then
  advance()
elseif used > 0 then
  local ran, endsInTime = pcall(function()
    advance()
    return used == 0 or freeAt(used) < OUT_OF_RANGE
  end)
  used = ran and endsInTime and used or 0
end
