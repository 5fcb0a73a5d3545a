-- `used` is the whole tokens missing from the bucket at the time `at`. `part` is the progress
-- towards the next one: each microsecond adds `rate`, and a token takes `window`. So no fraction
-- is ever rounded away. `rate` is the limit of the latest charge, and holds until the next.

local tokenBucket = {}

-- A century. It keeps times exact when a vast bucket refills slowly.
local LONGEST = 3.2e15

function tokenBucket.advance(state, term, now)
  if now > state.at then
    local progress = state.part + (now - state.at) * state.rate
    local tokens = floor(progress / term.window)
    state.used = tokens < state.used and state.used - tokens or 0
    state.part, state.at = progress - tokens * term.window, now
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
  local refilled = floor((state.at - term.time) * state.rate / term.window)
  return max(0, min(term.cost, term.level - refilled))
end
