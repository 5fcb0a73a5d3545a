-- `used` is the whole tokens missing from the bucket at the time `at`. `part` is the progress
-- towards the next one: each microsecond adds `rate`, and a token takes `window`. So no fraction
-- is ever rounded away. `rate` is the limit of the latest charge, and holds until the next.

local tokenBucket = {}

-- A century. It keeps times exact when a vast bucket refills slowly.
local LONGEST = 3.2e15

-- The quotient and remainder of (part + elapsed * rate) / window. While the product is too large
-- to be exact, the rate is halved and the time doubled, with whole windows taken out of it.
local function refill(part, elapsed, rate, window)
  local tokens = 0
  while elapsed * rate > 4e15 do
    tokens, elapsed = tokens + floor(elapsed / window) * rate, elapsed % window
    part, elapsed, rate = part + elapsed * (rate % 2), elapsed * 2, floor(rate / 2)
    tokens, part = tokens + floor(part / window), part % window
  end
  part = part + elapsed * rate
  local rest = part % window
  return tokens + (part - rest) / window, rest
end

function tokenBucket.advance(state, term, now)
  if now > state.at then
    local tokens, part = refill(state.part, now - state.at, state.rate, term.window)
    state.used, state.part, state.at = tokens < state.used and state.used - tokens or 0, part, now
  end
end

function tokenBucket.freeAt(state, term, amount)
  local wait = ceil((amount * term.window - state.part) / state.rate)
  return state.at + (wait < LONGEST and wait or LONGEST)
end

function tokenBucket.charge(state, term)
  state.rate = term.limit
end

-- Tokens that the refill has given back since are not given twice.
function tokenBucket.refund(state, term)
  local refilled = refill(0, state.at - term.time, state.rate, term.window)
  return max(0, min(term.cost, term.level - refilled))
end
