-- Most locks have one holder and no queue. Taking and freeing those skips the lock's table, which
-- halves their cost. A shortcut takes (key, stored value, token, ms), and gives the action's reply
-- and the key's new value (false for none), or nothing if the whole action must run.
--@include actions.lua

local function take_free(key, value, token, ms)
  if not value and not full then
    local permits, weight = share_of(token)
    local fence = next_number()
    value = pack(LAYOUT, FORMAT, 0, fence, permits, weight, now + ms, token)
    call('SET', key, value, 'PX', text_of(ms))
    return fence, value
  end
end

local function free_sole(_, value, token, ms)
  if value and ms == 0 and byte(value) == FORMAT then
    local _, crowded, _, _, _, expires, holder, rest = unpack_from(LAYOUT, value)
    if holder == token and expires > now and crowded == 0 and rest > #value then
      return 1, false
    end
  end
end

local SHORTCUTS = { [acquire] = take_free, [release] = free_sole }
