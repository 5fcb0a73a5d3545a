-- A log of (time, count) entries, each freed one window after its time. Charges in the same 64th of
-- a window share an entry, under the later time: that bounds the log at 65 entries, and can only
-- delay what is freed. `at` and `part` are the newest entry, `tail` the others, oldest first.

local ENTRY, ENTRY_SIZE = '<dd', 16
itemSize = ENTRY_SIZE

local function sameEntry(a, b)
  local width = window / 64
  return a - a % width == b - b % width
end

function advance()
  local horizon = now - window
  if at <= horizon then
    used, tail = 0, ''
    return
  end
  for from = 1, #tail, ENTRY_SIZE do
    local time, count = unpackFrom(ENTRY, tail, from)
    if time > horizon then
      tail = from > 1 and tail:sub(from) or tail
      return
    end
    used = used - count
  end
  tail = ''
end

function freeAt(amount)
  if amount > used - part then
    return at + window
  end
  local from, time, count = 1, nil, nil
  repeat
    time, count, from = unpackFrom(ENTRY, tail, from)
    amount = amount - count
  until amount <= 0
  return time + window
end

function charge(amount, time)
  if part > 0 and time ~= at and not sameEntry(time, at) then
    tail, part = tail .. pack(ENTRY, at, part), 0
  end
  part = part + amount
end

function refund(amount, chargeTime)
  if part > amount and sameEntry(at, chargeTime) then
    part = part - amount
    return amount
  end
  local log = tail .. pack(ENTRY, at, part)
  for from = #log - ENTRY_SIZE + 1, 1, -ENTRY_SIZE do
    local time, count = unpackFrom(ENTRY, log, from)
    if sameEntry(time, chargeTime) then
      local freed = math.min(count, amount)
      local entry = count > freed and pack(ENTRY, time, count - freed) or ''
      log = log:sub(1, from - 1) .. entry .. log:sub(from + ENTRY_SIZE)
      if log ~= '' then
        at, part = unpackFrom(ENTRY, log, #log - ENTRY_SIZE + 1)
      end
      tail = log:sub(1, -ENTRY_SIZE - 1)
      return freed
    end
  end
  return 0
end
