-- The `redis` that the user's script sees. Where the script names its command, compile.ts has turned
-- `redis.call('SADD', ...)` into `redis.SADD('SADD', ...)`, and MEMBERS has that handler.

--@include session.lua

local sandbox = MEMBERS

--- Gives the `redis.call` of a script whose text does not tell all that it calls.
local function dispatcher(handlers)
  local library
  return function(name, ...)
    local handler = handlers[name]
    if not handler then
      if type(name) ~= 'string' then
        return raw(name, ...)
      end
      local command = string.upper(name)
      handler = handlers[command]
        or rawget(sandbox, command)
        or command == 'SELECT' and session().SELECT
      if CHECKED then
        if not (handler or string.find(UNCHECKED, ' ' .. command .. ' ', 1, true)) then
          library = library or ALL_HANDLERS
          handler = not READ_ONLY and library[command] or library.other(command)
        end
      end
      handler = handler or raw
      handlers[name] = handler
    end
    return handler(name, ...)
  end
end

if DYNAMIC then
  sandbox.call = dispatcher(NAMED_HANDLERS)
end

--- On a node that is importing the slot (see importing.lua), a call that has strayed is undone, even
--- if it catches the error.
local strayed = false
if redis.strays then
  for member, handler in pairs(sandbox) do
    if type(handler) == 'function' and (member == 'call' or member == string.upper(member)) then
      sandbox[member] = function(...)
        strayed = strayed or redis.strays(...)
        if strayed then
          error('the slot is moving', 0)
        end
        return handler(...)
      end
    end
  end
end

if DYNAMIC then
  local call = sandbox.call
  setmetatable(sandbox, {
    __index = function(self, name)
      local own = name == 'setresp' or name == 'set_repl' or name == 'log' and DEBUG
      local member = own and session()[name] or redis[name]
      if name == 'pcall' then
        member = function(...)
          local ok, reply = pcall(call, ...)
          if ok or type(reply) == 'table' then
            return reply
          end
          return { err = reply }
        end
      end
      rawset(self, name, member)
      return member
    end,
  })
end
