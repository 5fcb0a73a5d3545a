-- Each holder's own fence, which `inspect` reports and nothing else depends on. A lone holder has the
-- lock's. Those of a crowd are the scores of the sorted set <key>#fences, which a batch writes once.
--@include writes.lua

-- Redis's Lua can unpack only some 8,000 values.
local MAX_ARGUMENTS = 2000

-- `fence` is false for a holder that has left.
local function note_fence(lock, token, fence)
  local noted = lock.fences or {}
  noted[token], lock.fences = fence, noted
end

local function give_fence(lock, token)
  lock.fence = next_number()
  if lock.token ~= token then
    note_fence(lock, token, lock.fence)
  end
  return lock.fence
end

-- A holder that release 0.1 let in has no fence of its own, nor has one that is only reserved.
local function fence_of(lock, token)
  local noted = lock.fences and lock.fences[token]
  return noted or tonumber(call('ZSCORE', lock.key .. '#fences', token)) or lock.fence
end

local function call_in_parts(command, key, list)
  for from = 1, #list, MAX_ARGUMENTS do
    call(command, key, unpack(list, from, math.min(#list, from + MAX_ARGUMENTS - 1)))
  end
end

local function save_fences(lock, ends)
  local key, added, count, removed = lock.key .. '#fences', {}, 0, {}
  if not ends then
    return drop(key)
  end
  if lock.grown then
    added[1], added[2], count, removed[1] = '0', PADDING, 2, PADDING
  end
  for token, fence in pairs(lock.fences or {}) do
    if fence then
      count = count + 2
      added[count - 1], added[count] = string.format('%d', fence), token
    else
      removed[#removed + 1] = token
    end
  end
  call_in_parts('ZADD', key, added)
  call_in_parts('ZREM', key, removed)
  write(key, nil, ends)
end
