-- Most locks have one holder and no queue, and then need none of machine.lua. This is part of the
-- loop in lock.lua, for an operation that has its key to itself. It sets `result` if it can.

if not value then
  if (action == 'acquire' or action == 'contend') and not refusal and not pause_left then
    result = next_number()
    local permits, weight = share_of(token)
    write(key, pack(LAYOUT, FORMAT, 0, result, permits, weight, now + ms, token), now + ms)
  end
elseif action == 'release' or action == 'renew' then
  local sound, format, crowded, fence, permits, used, expires, holder, rest =
    pcall(unpack_from, LAYOUT, value)
  if
    sound
    and holder == token
    and format == FORMAT
    and crowded == 0
    and rest > #value
    and expires > now
  then
    if action == 'release' and ms == 0 then
      result = 1
      drop(key)
    elseif action == 'renew' and expires <= now + ms then
      local given = extra + 0
      result, mark, fence = 1, given > mark and given or mark, renewed_fence(fence, given, permits)
      write(key, pack(LAYOUT, FORMAT, 0, fence, permits, used, now + ms, token), now + ms)
    end
  end
end
