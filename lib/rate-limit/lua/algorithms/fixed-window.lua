-- A window opens with the first charge, at `since`, and all that it counted is freed at its end.

local fixedWindow = {}

function fixedWindow.advance(state, term, now)
  if state.since + term.window <= now then
    state.used = 0
  end
end

function fixedWindow.freeAt(state, term)
  return state.since + term.window
end

function fixedWindow.charge() end

function fixedWindow.refund(_, term)
  return term.cost
end
