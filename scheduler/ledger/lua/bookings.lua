-- bookings.lua: shared. Weighing edits writes nothing, so a commit can refuse before it has changed anything.

local function count_into(delta, booking, flagged, sign)
  if not booking then return end
  for name, amount in pairs(booking.amounts) do
    if booking.now then delta["now:" .. name] = (delta["now:" .. name] or 0) + sign * amount end
    if booking.next and flagged == 0 then delta["next:" .. name] = (delta["next:" .. name] or 0) + sign * amount end
  end
end

-- Returns a move for each key that the edits concern, victims included, with its effect on the counters.
local function weigh(edits)
  local moves, by_key = {}, {}
  local function move_of(key)
    if not by_key[key] then
      local text = redis.call("HGET", bookings, key) or nil
      local booking, flagged = text and cjson.decode(text), tonumber(redis.call("HGET", flags, key) or 0)
      by_key[key] = { key = key, was = text, text = text, old = booking, new = booking,
        was_flagged = flagged, flagged = flagged, delta = {} }
      moves[#moves + 1] = by_key[key]
    end
    return by_key[key]
  end
  local function flag(booking, step)
    for _, victim in ipairs(booking and booking.victims or NONE) do
      move_of(victim).flagged = move_of(victim).flagged + step
    end
  end
  for _, edit in ipairs(edits) do
    local move = move_of(edit.key)
    move.text, move.new = edit.booking, edit.booking and cjson.decode(edit.booking)
    flag(move.old, -1)
    flag(move.new, 1)
  end
  for _, move in ipairs(moves) do
    count_into(move.delta, move.old, move.was_flagged, -1)
    count_into(move.delta, move.new, move.flagged, 1)
  end
  return moves
end

local function write_move(move)
  local old, new = move.old or NONE, move.new or NONE
  local moved = table.concat(old.signals or NONE, SEP) ~= table.concat(new.signals or NONE, SEP)
  local freed = false
  for counter, amount in pairs(move.delta) do
    add(counters, counter, amount)
    moved, freed = moved or amount ~= 0, freed or amount < 0
  end
  if moved then touch(old.signals); touch(new.signals) end
  if freed then touch(old.frees) end
  if move.flagged ~= move.was_flagged then
    add(flags, move.key, move.flagged - move.was_flagged)
    touched[move.key] = true
  end
  if move.text ~= move.was then
    if move.text then redis.call("HSET", bookings, move.key, move.text) else redis.call("HDEL", bookings, move.key) end
    record("booking", move.key, new.body)
    touched[move.key] = true
  end
end
