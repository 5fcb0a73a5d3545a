-- Keys that eviction must not take. The volatile-* policies take only keys with an expiry, so these
-- have none. A sorted set lists each with the time, in Redis's milliseconds, after which the sweeper
-- may delete it. Until the sweeper comes, readers must tell by themselves that a key's time is up.

-- Redis keeps a small sorted set as a list, which it scans for each entry. One member of this length
-- makes it a skip list for good.
local PADDING = '#################################################################'

local function change_index(command, index, list)
  local result = list[1] and redis.pcall(command, index, unpack(list))
  if type(result) == 'table' then
    -- An index that someone has overwritten must not fail every call.
    if string.find(result.err, 'WRONGTYPE', 1, true) then
      redis.call('DEL', index)
    end
    redis.call(command, index, unpack(list))
  end
end

-- `entries` is a time, its key, the next time, and so on.
local function expire_at(index, entries)
  local padding = entries[17] and PADDING
  if padding then
    change_index('ZADD', index, { '0', padding })
  end
  change_index('ZADD', index, entries)
  if padding then
    redis.call('ZREM', index, padding)
  end
end

local function forget_expiries(index, keys)
  change_index('ZREM', index, keys)
end
