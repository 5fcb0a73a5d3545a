-- Values of REDIS_VERSION_NUM from which a server behaves differently.

--- 7.2: the clock stands still while a script runs.
local FROZEN_TIME = 459264
--- 7.4, and Valkey 9 by its own number: each field of a hash can have an expiry.
local FIELD_EXPIRIES, VALKEY_FIELD_EXPIRIES = 459776, 589824
