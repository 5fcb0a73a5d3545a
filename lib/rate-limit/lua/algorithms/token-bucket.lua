-- `used` is the whole tokens missing from the bucket at the time `at`. `part` is the progress
-- towards the next one: each microsecond adds `rate`, and a token takes `window`. So no fraction
-- is ever rounded away. `rate` is the limit of the latest charge, and holds until the next.
--
-- Without one of its charges the bucket would have been full sooner, and some refill wasted. So a
-- refund frees no more than the least debt since the charge. For that, `tail` has the fastest rate
-- so far and then a list of lows, rising in time and in debt: the least debt since a charge is the
-- first low after it. A debt is a pair of `used` and `part`. A low may be too low, never too high.

local RATE, RATE_SIZE, LOW, LOW_SIZE, MAX_LOWS = '<d', 8, '<ddd', 24, 32
-- A century. It keeps times exact when a vast bucket refills slowly.
local LONGEST = 3.2e15
itemSize = LOW_SIZE

-- The quotient and remainder of (progress + elapsed * speed) / window. While the product is too large
-- to be exact, the speed is halved and the time doubled, with whole windows taken out of it.
local function refill(progress, elapsed, speed)
  local tokens = 0
  while elapsed * speed > 4e15 do
    tokens, elapsed = tokens + math.floor(elapsed / window) * speed, elapsed % window
    progress, elapsed, speed = progress + elapsed * (speed % 2), elapsed * 2, math.floor(speed / 2)
    tokens, progress = tokens + math.floor(progress / window), progress % window
  end
  progress = progress + elapsed * speed
  local rest = progress % window
  return tokens + (progress - rest) / window, rest
end

local function isLess(oneUsed, onePart, otherUsed, otherPart)
  return oneUsed < otherUsed or oneUsed == otherUsed and onePart > otherPart
end

-- Adds a low in place of those that are no lower. In a full list, the last one stands for it.
local function addLow(time, lowUsed, lowPart)
  local kept = #tail
  while kept > RATE_SIZE do
    local _, lastUsed, lastPart = unpackFrom(LOW, tail, kept - LOW_SIZE + 1)
    if isLess(lastUsed, lastPart, lowUsed, lowPart) then
      if kept < RATE_SIZE + MAX_LOWS * LOW_SIZE then
        break
      end
      lowUsed, lowPart = lastUsed, lastPart
    end
    kept = kept - LOW_SIZE
  end
  tail = tail:sub(1, kept) .. pack(LOW, time, lowUsed, lowPart)
end

function advance()
  if now > at then
    local tokens
    tokens, part = refill(part, now - at, rate)
    used, at = tokens < used and used - tokens or 0, now
    if used > 0 then
      if tail == '' or unpackFrom(RATE, tail) < rate then
        tail = pack(RATE, rate) .. tail:sub(RATE_SIZE + 1)
      end
      addLow(now, used, part)
    end
  end
end

function freeAt(amount)
  local wait = math.ceil((amount * window - part) / rate)
  return at + (wait < LONGEST and wait or LONGEST)
end

function charge(_, _, newRate)
  rate = newRate
end

function refund(amount, chargeTime)
  local lows, freed, freedPart, first = tail, amount, 0, #tail + 1
  while first > RATE_SIZE + 1 do
    local time, lowUsed, lowPart = unpackFrom(LOW, lows, first - LOW_SIZE)
    if time <= chargeTime then
      break
    elseif isLess(lowUsed, lowPart, freed, freedPart) then
      freed, freedPart = lowUsed, lowPart
    end
    first = first - LOW_SIZE
  end
  if first > #lows then
    return amount
  end
  -- Whatever the lows say, the debt was never less than what is left of this charge alone.
  local refilled, rest = refill(0, at - chargeTime, (unpackFrom(RATE, lows)))
  if isLess(freed, freedPart, amount - refilled, rest) then
    freed, freedPart = amount - refilled, rest
  end

  local function lessFreed(debtUsed, debtPart)
    debtUsed, debtPart = debtUsed - freed, debtPart - freedPart
    if debtPart < 0 then
      debtUsed, debtPart = debtUsed + 1, debtPart + window
    end
    if debtUsed <= 0 then
      return 0, 0
    end
    return debtUsed, debtPart
  end

  tail = lows:sub(1, first - 1)
  for from = first, #lows, LOW_SIZE do
    local time, lowUsed, lowPart = unpackFrom(LOW, lows, from)
    addLow(time, lessFreed(lowUsed, lowPart))
  end
  local left
  left, part = lessFreed(used, part)
  return used - left
end
