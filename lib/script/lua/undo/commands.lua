-- Finds the handler of a write. Nothing in Lua outlives a batch, so there is no table of commands:
-- a handler is made when a batch first needs it.

--@include keys.lua
--@include strings.lua
--@include hashes.lua
--@include lists.lua
--@include sets.lua
--@include sorted-sets.lua
--@include streams.lua

--- Asks the server about a command that this script does not know.
local function otherCommand(command)
  local function isWrite(subcommand)
    local full = command .. '|' .. tostring(subcommand)
    for _, info in ipairs(read('COMMAND', 'INFO', command, full)) do
      for _, flag in ipairs(info and info[3] or {}) do
        if flag.ok == 'write' then
          return true
        end
      end
    end
  end
  return function(name, ...)
    if isWrite((...)) then
      if READ_ONLY then
        error('ERR Write commands are not allowed from read-only scripts.', 0)
      end
      -- These reach past the keys that they name, as a module's command may.
      local module = string.match(command, '^(.*)%.')
      if among(command, ' MOVE MIGRATE ') or module and module ~= 'JSON' then
        refuse(command)
      end
      local ok, keys = pcall(read, 'COMMAND', 'GETKEYS', name, ...)
      if not ok or #keys == 0 then
        refuse(command, ', because it names no keys or has wrong arguments')
      end
      for _, key in ipairs(keys) do
        keepKey(key)
      end
    end
    return raw(name, ...)
  end
end

--- The log may have entries for writes that Redis then refused. Those of common.lua never are.
local notesAhead = false

local function undoable(command)
  notesAhead = true
  if READ_ONLY then
    return otherCommand(command)
  end
  local initial = string.sub(command, 1, 1)
  return initial == 'H' and hashCommand(command)
    or initial == 'X' and streamCommand(command)
    or initial == 'Z' and sortedSetCommand(command)
    or setCommand(command)
    or stringCommand(command)
    or keyCommand(command)
    or listCommand(command)
    or sortedSetCommand(command)
    or otherCommand(command)
end
