-- Saves a key's expiry. Removing the last member of a collection loses it.

local function nowMs()
  local time = read('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

--- Call before a write that can change a key's expiry, or remove the key along with it.
local function keepExpiry(key)
  if VERSION > 0 then
    return note('expiry', key, read('PEXPIRETIME', key))
  end
  -- Redis 6.2 tells only the time left, which is exact if the clock did not tick meanwhile.
  local left, now = read('PTTL', key), nil
  while left >= 0 and now ~= nowMs() do
    now = nowMs()
    left = read('PTTL', key)
  end
  note('expiry', key, left < 0 and left or now + left)
end

--- For a pop from the first of several keys that has something. Of an *MPOP, gives the direction.
local function keepExpiriesOfPop(command, args)
  -- The keys of xMPOP start at 2 and those of BxMPOP at 3, after their count.
  local from, to = string.find(command, 'MPOP'), #args - 1
  if from then
    to = math.min(to, from - 1 + (tonumber(args[from - 1] or '') or 0))
  end
  for i = from or 1, to do
    keepExpiry(args[i])
  end
  return from and args[to + 1]
end
