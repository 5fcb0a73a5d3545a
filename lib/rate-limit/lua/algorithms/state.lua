-- The state of one limit for one subject: a version byte, six doubles, and the algorithm's tail.
--
-- blockedUntil  the end of a block or penalty
-- since         when the count last rose from zero. An earlier charge has nothing left to refund
-- used          how much of the capacity is taken. It holds no limit, so limits can change
-- at, part, rate, tail  the algorithm's own; `at` is also the time of the latest charge
--
-- An algorithm has four functions. Only `charge` is called while nothing is in use.
--
-- advance(state, term, now)    frees what time has freed
-- freeAt(state, term, amount)  tells when that much more will be free
-- charge(state, term, at)      notes a charge in its own fields
-- refund(state, term)          takes a charge out of them, and tells how much that frees

local floor, ceil, abs, min, max = math.floor, math.ceil, math.abs, math.min, math.max
local pack, unpackFrom, sub = struct.pack, struct.unpack, string.sub
local FOREVER = math.huge

--@include sliding-window.lua
--@include token-bucket.lua
--@include fixed-window.lua

local ALGORITHMS = { slidingWindow, tokenBucket, fixedWindow }
local VERSION, HEADER, HEADER_SIZE = 1, '<Bdddddd', 49

local function load(stored, term, now)
  local version, blockedUntil, since, used, at, part, rate
  if stored and #stored >= HEADER_SIZE then
    version, blockedUntil, since, used, at, part, rate = unpackFrom(HEADER, stored)
  end
  if version ~= VERSION then
    stored, blockedUntil, since, used, at, part, rate = '', 0, 0, 0, 0, 0, 0
  end
  local state = {
    blockedUntil = blockedUntil,
    since = since,
    used = used,
    at = at,
    part = part,
    rate = rate,
    tail = #stored > HEADER_SIZE and sub(stored, HEADER_SIZE + 1) or '',
    changedBy = false,
  }
  if used > 0 then
    term.algorithm.advance(state, term, now)
  end
  return state
end

-- When nothing will be in use or blocked any more.
local function idleAt(state, term, now)
  local at = state.used > 0 and term.algorithm.freeAt(state, term, state.used) or now
  return state.blockedUntil > at and state.blockedUntil or at
end

local function charge(state, term, now)
  if term.cost == 0 then
    return
  end
  -- After a failover, Redis's clock may be behind the state's.
  local at = state.at > now and state.at or now
  if state.used == 0 then
    state.since, state.part, state.rate, state.tail = at, 0, term.limit, ''
  end
  term.algorithm.charge(state, term, at)
  state.used, state.at, state.changedBy = state.used + term.cost, at, term
end

local function refund(state, term)
  if state.used > 0 and term.time >= state.since then
    local freed = term.algorithm.refund(state, term)
    state.used, state.changedBy = max(0, state.used - freed), term
  end
end

local function reset(state, term, now)
  -- The next charge is then later than any so far, even in this batch.
  state.at = max(state.at, now) + 1
  state.used, state.blockedUntil, state.changedBy = 0, 0, term
end

local lifetimes = {}

local function save(key, state, now)
  local term = state.changedBy
  if not term then
    return
  end
  local ms = ceil((idleAt(state, term, now) - now) / 1000)
  if ms <= 0 then
    return redis.call('DEL', key)
  end
  local lifetime = lifetimes[ms]
  if not lifetime then
    -- Redis counts it from a whole millisecond, which may be just before `now`.
    lifetime = string.format('%d', ms + 1)
    lifetimes[ms] = lifetime
  end
  local header = pack(
    HEADER,
    VERSION,
    state.blockedUntil,
    state.since,
    state.used,
    state.at,
    state.part,
    state.rate
  )
  redis.call('SET', key, header .. state.tail, 'PX', lifetime)
end
