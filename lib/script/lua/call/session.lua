-- What a script can change about its session, which ends with its call.

local db, replication = HOME_DB, redis.REPL_ALL

--- Inverses must run in the database, and be replicated in the way, that their writes were.
local function switchSession(newDb, newReplication)
  if trims then
    settleTrims()
  end
  if newDb ~= db then
    raw('SELECT', newDb)
  end
  redis.set_repl(newReplication)
  local oldDb, oldReplication = db, replication
  db, replication, whole, present, altered = newDb, newReplication, nil, {}, true
  away = db ~= HOME_DB or replication ~= redis.REPL_ALL
  note(SESSION, oldDb ~= newDb and oldDb, oldReplication)
end

local function resetSession()
  redis.setresp(2)
  protocol, read = 2, raw
  if away then
    switchSession(HOME_DB, redis.REPL_ALL)
  end
  altered = false
end

local function selectDb(_, index)
  switchSession(index, replication)
  return { ok = 'OK' }
end

local function setReplication(flags)
  switchSession(db, flags)
end

local function setProtocol(version)
  redis.setresp(version)
  protocol, altered = tonumber(version), true
  read = function(...)
    redis.setresp(2)
    local reply = redis.pcall(...)
    redis.setresp(protocol)
    return type(reply) == 'table' and reply.err and error(reply.err, 0) or reply
  end
end

local function logAndKeep(level, ...)
  redis.log(level, ...)
  local words = {}
  for i = 1, select('#', ...) do
    words[i] = tostring((select(i, ...)))
  end
  logged = logged or {}
  logged[#logged + 1] = { level + 0, table.concat(words, ' ') }
end
