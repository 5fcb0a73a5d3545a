-- Decides, refunds, resets and blocks rate limits. Each key is read once and written at most once.
--
-- KEYS[2..]  the state of one limit for one subject (see state.lua)
-- ARGV[3]    JSON [terms, steps]. A term says what to do; its fields are named below. Steps are
--            pairs of a term's and a key's index. A negative term index ties the step to the next
--            one: they are one decision.
--
-- Reply: three integers for each step. The first is the capacity that remains, the second the
-- milliseconds until all of it is free. If the cost fits, the third is the time of the charge,
-- which a refund names; if not, it is minus the milliseconds until it does, or 0 for never.
--
-- All other times are in microseconds.

--@include ../../redis/lua/batch.lua
--@include algorithms/state.lua

local CONSUME, PEEK, REFUND, RESET = 1, 2, 3, 4

local function readTerm(fields)
  local action = fields[1]
  local term = {
    action = action,
    algorithm = ALGORITHMS[fields[2]],
    window = fields[3] * 1000,
    limit = fields[4],
    capacity = fields[5],
    cost = fields[6],
    penalty = action == PEEK and 0 or fields[7] * 1000,
    -- How long the caller waits for capacity.
    patience = fields[8],
  }
  if action == REFUND then
    -- When the charge was made.
    term.time = fields[9]
  end
  return term
end

-- Gives the third figure of a denied step's reply, and starts the penalty if there is one.
local function deny(state, term, demand, now)
  local excess, ready = state.used + demand - term.capacity, now
  if demand > term.capacity then
    ready = FOREVER
  elseif excess > 0 then
    ready = term.algorithm.freeAt(state, term, excess)
  end
  if state.blockedUntil <= now and term.penalty > 0 and ready - now > term.patience then
    state.blockedUntil, state.changedBy = now + term.penalty, term
  end
  if ready == FOREVER then
    return 0
  end
  return floor((now - (state.blockedUntil > ready and state.blockedUntil or ready)) / 1000)
end

local function run(_, values, now)
  local terms, steps = unpack(cjson.decode(ARGV[3]))
  for i = 1, #terms do
    terms[i] = readTerm(terms[i])
  end
  -- By key. The first key is the receipt.
  local states, expiries = { false }, { false }
  local reply, length = {}, 0

  local function answer(state, term, denial)
    local remaining = state.blockedUntil > now and 0 or term.capacity - state.used
    reply[length + 1] = remaining > 0 and remaining or 0
    reply[length + 2] = ceil((idleAt(state, term, now) - now) / 1000)
    reply[length + 3] = denial or state.at > now and state.at or now
    length = length + 3
  end

  local function alone(state, term)
    local action = term.action
    if action <= PEEK then
      if state.used + term.cost > term.capacity or state.blockedUntil > now then
        return answer(state, term, deny(state, term, term.cost, now))
      elseif action == CONSUME then
        charge(state, term, now)
      end
    elseif action == REFUND then
      refund(state, term)
    elseif action == RESET then
      reset(state, term, now)
    else
      state.blockedUntil, state.changedBy = max(state.blockedUntil, now + term.penalty), term
    end
    return answer(state, term)
  end

  -- All or nothing. `demands` is what the steps cost on each key.
  local function together(first, last, demands)
    local denials
    for i = first, last, 2 do
      local term, state, demand = steps[i], states[steps[i + 1]], demands[steps[i + 1]]
      if state.used + demand > term.capacity or state.blockedUntil > now then
        denials = denials or {}
        denials[i] = deny(state, term, demand, now)
      end
    end
    if not denials then
      for i = first, last, 2 do
        charge(states[steps[i + 1]], steps[i], now)
      end
    end
    for i = first, last, 2 do
      answer(states[steps[i + 1]], steps[i], denials and denials[i])
    end
  end

  local first, demands
  for i = 1, #steps, 2 do
    local index, key = steps[i], steps[i + 1]
    local term, state = terms[index < 0 and -index or index], states[key]
    if not state then
      state, expiries[key] = load(values[key], term, now)
      states[key] = state
    end
    if index > 0 and not first then
      alone(state, term)
    else
      first, demands, steps[i] = first or i, demands or {}, term
      demands[key] = (demands[key] or 0) + term.cost
      if index > 0 then
        together(first, i, demands)
        first, demands = nil, nil
      end
    end
  end

  local keys = KEYS
  for key = 2, #keys do
    if states[key].changedBy then
      save(keys[key], states[key], expiries[key], now)
    end
  end
  return reply
end

return serve(#KEYS, run)
