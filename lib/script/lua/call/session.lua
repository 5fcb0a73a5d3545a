-- What a script can change about its session, which ends with its call.

--- `resetSession` is set while the call has changed its protocol, database or replication.
local protocol, resetSession, logged, sessionMembers = 2, nil, nil, nil

--- Gives the handler of SELECT, and the members of `redis` that stand in for Redis's own.
local function session()
  if sessionMembers then
    return sessionMembers
  end
  local db, replication = HOME_DB, redis.REPL_ALL

  --- Inverses must run in the database, and be replicated in the way, that their writes were.
  local function switch(newDb, newReplication)
    if TRIMS then
      if trims then
        settleTrims()
      end
    end
    if newDb ~= db then
      raw('SELECT', newDb)
    end
    redis.set_repl(newReplication)
    local oldDb, oldReplication = db, replication
    db, replication, whole, present = newDb, newReplication, nil, nil
    away = db ~= HOME_DB or replication ~= redis.REPL_ALL
    if UNDOES then
      note('session', oldDb ~= newDb and oldDb, oldReplication)
    end
  end

  local function reset()
    redis.setresp(2)
    protocol, read = 2, raw
    if away then
      switch(HOME_DB, redis.REPL_ALL)
    end
    resetSession = nil
  end

  sessionMembers = {
    SELECT = function(_, index)
      resetSession = reset
      switch(index, replication)
      return { ok = 'OK' }
    end,
    set_repl = function(flags)
      resetSession = reset
      switch(db, flags)
    end,
    setresp = function(version)
      redis.setresp(version)
      protocol, resetSession = tonumber(version), reset
      read = function(...)
        redis.setresp(2)
        local reply = redis.pcall(...)
        redis.setresp(protocol)
        return type(reply) == 'table' and reply.err and error(reply.err, 0) or reply
      end
    end,
    log = function(level, ...)
      redis.log(level, ...)
      local words = {}
      for i = 1, select('#', ...) do
        words[i] = tostring((select(i, ...)))
      end
      logged = logged or {}
      logged[#logged + 1] = { level + 0, table.concat(words, ' ') }
    end,
  }
  return sessionMembers
end
