-- All that a plain batch can do without. Defining these functions takes about as long as a whole
-- call, so it happens only when a batch first needs one of them.

local protocol, logged, loaded = 2, nil, nil

local function extras()
  if loaded then
    return loaded
  end
  --@include ../undo/commands.lua
  --@include ../undo/roll-back.lua
  --@include session.lua
  --@include once.lua
  loaded = {
    undoable = undoable,
    rollBack = rollBack,
    dropParked = dropParked,
    beforeTrimmedUse = beforeTrimmedUse,
    finishTrims = finishTrims,
    resetSession = resetSession,
    selectDb = selectDb,
    setReplication = setReplication,
    setProtocol = setProtocol,
    logAndKeep = logAndKeep,
    recall = recall,
    remember = remember,
  }
  return loaded
end
