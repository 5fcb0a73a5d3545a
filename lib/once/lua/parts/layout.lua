-- A record is one packed string:
--
-- format       1
-- state        RUNNING or FINISHED
-- ends         when the record stops counting, in Redis's milliseconds
-- fingerprint  a digest of the request, or nothing
--
-- A finished record goes on with the outcome, which is text that only the client reads. A running one:
--
-- lease        when its lease ends. After that it is abandoned, unless its process comes back
-- since        when it began
-- attempt      1, or more if abandoned runs came before it
-- token        "o<n>.<process>"
-- waiters      the ids of the processes that wait for it, one after another

local RECORD_FORMAT, RUNNING, FINISHED = 1, 0, 1
local HEAD, RUN, WHOLE_RUN, WHOLE_RESULT = '<BBds', '<ddds', '<BBdsddds', '<BBdsc0'
-- What stands before the fingerprint, and between it and the token.
local FIXED_HEAD, FIXED_RUN = '<BBd', '<xddd'
-- The size of the first, and where the token starts if there is no fingerprint.
local HEAD_SIZE, TOKEN_OFFSET = 10, 36
