-- Put before a script that names _G, load or loadstring, through which it would otherwise reach the
-- batch's own KEYS and ARGV, and a `redis` that undoes nothing.

local _G = setmetatable({ KEYS = KEYS, ARGV = ARGV, redis = redis, server = redis }, {
  __index = _G,
})
local loadstring = function(code, name)
  local head = 'local KEYS, ARGV, redis, server, _G = ... return function(...) '
  local chunk, problem = loadstring(head .. code .. '\nend', name or code)
  return chunk and chunk(KEYS, ARGV, redis, redis, _G), problem
end
local load = function(reader, name)
  local pieces = {}
  for piece in reader do
    if piece == '' then
      break
    end
    pieces[#pieces + 1] = piece
  end
  return loadstring(table.concat(pieces), name or '=(load)')
end
_G.load, _G.loadstring = load, loadstring
