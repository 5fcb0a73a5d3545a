-- What the handlers of a batch share. It stands before all of them (see compile.ts).

local type = type
local VERSION = redis.REDIS_VERSION_NUM or 0

--- `raw` runs the script's own command. `read` answers in RESP2, whatever the script has chosen.
local raw = redis.call
local read = raw

--- The undo log of the running call, and how much of it is in use: see undo/log.lua.
local log, top = nil, 0
--- The keys that this call has saved whole. Their later writes need no entries.
local whole
--- Strings and streams that are known to exist. Whatever can remove one clears this.
local present
--- What the call has left for its end: see undo/whole-keys.lua and undo/trims.lua.
local parked, trims
--- The call is in another database, or not replicated, where a spare key could not be cleaned up.
local away
--- What the batch has found out: that the ACL allows RESTORE, and that memory allows writes.
local mayRestore, mayWrite
