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

local function readTerms(terms)
  for i, term in ipairs(terms) do
    terms[i] = {
      action = term[1],
      algorithm = ALGORITHMS[term[2]],
      window = term[3] * 1000,
      limit = term[4],
      capacity = term[5],
      cost = term[6],
      blockFor = term[7] * 1000,
      -- For a decision, how long the caller waits; for a refund, the time of the charge.
      time = term[8],
    }
    -- For a refund, how much was in use just after the charge.
    if term[9] then
      terms[i].level = term[9]
    end
  end
  return terms
end

local function run(_, values, now)
  local input = cjson.decode(ARGV[3])
  local terms, steps = readTerms(input[1]), input[2]
  local states, reply, length = {}, {}, 0

  local function stateOf(key, term)
    local state = states[key]
    if not state then
      state = load(values[key], term, now)
      states[key] = state
    end
    return state
  end

  local function fits(state, term, demand)
    return state.used + demand <= term.capacity and state.blockedUntil <= now
  end

  -- Appends a step's reply. `demand` is given if the step was denied.
  local function answer(state, term, demand)
    local algorithm, used, outcome = term.algorithm, state.used, state.at
    if demand then
      local excess = used + demand - term.capacity
      local ready = excess > used and FOREVER
        or excess > 0 and algorithm.freeAt(state, term, excess)
      local waitsItOut = ready and ready - now <= term.time
      if term.blockFor > 0 and term.action == CONSUME and not waitsItOut then
        if state.blockedUntil <= now then
          state.blockedUntil, state.changedBy = now + term.blockFor, term
        end
      end
      outcome = excess > used and 0 or floor((now - max(ready or 0, state.blockedUntil)) / 1000)
    elseif outcome < now then
      outcome = now
    end
    local remaining = state.blockedUntil > now and 0 or term.capacity - used
    reply[length + 1] = remaining > 0 and remaining or 0
    reply[length + 2] = ceil((idleAt(state, term, now) - now) / 1000)
    reply[length + 3] = outcome
    length = length + 3
  end

  local function single(term, state)
    local action, cost = term.action, term.cost
    if action <= PEEK then
      if not fits(state, term, cost) then
        return answer(state, term, cost)
      elseif action == CONSUME then
        charge(state, term, now)
      end
    elseif action == REFUND then
      refund(state, term)
    elseif action == RESET then
      reset(state, term, now)
    else
      state.blockedUntil, state.changedBy = max(state.blockedUntil, now + term.blockFor), term
    end
    return answer(state, term)
  end

  -- All or nothing. Steps on one key must fit together.
  local function together(first, last)
    local demands, denied = {}, nil
    for i = first, last, 2 do
      demands[steps[i + 1]] = (demands[steps[i + 1]] or 0) + terms[abs(steps[i])].cost
    end
    for i = first, last, 2 do
      local term, key = terms[abs(steps[i])], steps[i + 1]
      if not fits(stateOf(key, term), term, demands[key]) then
        denied = denied or {}
        denied[i] = demands[key]
      end
    end
    for i = first, denied and 0 or last, 2 do
      charge(states[steps[i + 1]], terms[abs(steps[i])], now)
    end
    for i = first, last, 2 do
      answer(states[steps[i + 1]], terms[abs(steps[i])], denied and denied[i])
    end
  end

  local first = 1
  for i = 1, #steps, 2 do
    local term = terms[steps[i]]
    if term then
      if first == i then
        single(term, stateOf(steps[i + 1], term))
      else
        together(first, i)
      end
      first = i + 2
    end
  end

  for key = 2, #KEYS do
    save(KEYS[key], states[key], now)
  end
  return reply
end

return serve(#KEYS, run)
