-- The `redis` that the user's script sees. Each command goes through a handler, which runs it and
-- notes its inverse. What a script changes about its session ends with its call.

--@include ../undo/commands.lua

local protocol, db, replication = 2, HOME_DB, redis.REPL_ALL
local handlers, logged = {}, nil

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
  note(SESSION, oldDb ~= newDb and oldDb, oldReplication)
end

local function resetSession()
  redis.setresp(2)
  protocol, read = 2, raw
  if db ~= HOME_DB or replication ~= redis.REPL_ALL then
    switchSession(HOME_DB, redis.REPL_ALL)
  end
  altered = false
end

local function handlerFor(name)
  if type(name) ~= 'string' then
    return raw
  end
  local command, handler = string.upper(name), raw
  if command == 'SELECT' then
    handler = function(_, index)
      switchSession(index, replication)
      return { ok = 'OK' }
    end
  elseif ROLLBACK or READ_ONLY then
    handler = undoable(command)
  end
  handlers[name] = handler
  return handler
end

local function call(name, ...)
  if trims then
    beforeTrimmedUse(name, ...)
  end
  return (handlers[name] or handlerFor(name))(name, ...)
end

--- The members that few scripts use are made on first use.
local function member(_, name)
  if name == 'pcall' then
    return function(...)
      local ok, reply = pcall(call, ...)
      if ok or type(reply) == 'table' then
        return reply
      end
      return { err = reply }
    end
  elseif name == 'setresp' then
    return function(version)
      redis.setresp(version)
      protocol, altered = tonumber(version), true
      read = function(...)
        redis.setresp(2)
        local reply = redis.pcall(...)
        redis.setresp(protocol)
        return type(reply) == 'table' and reply.err and error(reply.err, 0) or reply
      end
    end
  elseif name == 'set_repl' then
    return function(flags)
      switchSession(db, flags)
    end
  elseif name == 'log' and DEBUG then
    return function(level, ...)
      redis.log(level, ...)
      local words = {}
      for i = 1, select('#', ...) do
        words[i] = tostring((select(i, ...)))
      end
      logged = logged or {}
      logged[#logged + 1] = { level + 0, table.concat(words, ' ') }
    end
  end
  return redis[name]
end

local sandbox = setmetatable({ call = call }, {
  __index = function(self, name)
    local value = member(self, name)
    rawset(self, name, value)
    return value
  end,
})
