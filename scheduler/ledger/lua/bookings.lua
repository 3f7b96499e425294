-- bookings.lua: shared. Weighing edits writes nothing, so a commit can refuse before it has changed anything.

-- Decoding is the largest part of the work, and one booking is often read twice. Nobody may change the result.
local decoded = {}
local function booking_in(text)
  if not text then return nil end
  decoded[text] = decoded[text] or cjson.decode(text)
  return decoded[text]
end

-- Many bookings of one script concern the same counters. Each is read once, and written once by `write_counters`.
local stored, unwritten = { next = {}, gap = {} }, { next = {}, gap = {} }
local LARGEST_SUM = 2 ^ 52 -- One more amount could be added to it exactly.

local function value_of(part, name)
  if not stored[part][name] then
    local found = redis.call("HMGET", counters, "next:" .. name, "gap:" .. name)
    stored.next[name], stored.gap[name] = tonumber(found[1] or 0), tonumber(found[2] or 0)
  end
  return stored[part][name] + (unwritten[part][name] or 0)
end

local function count(part, name, amount)
  local sum = (unwritten[part][name] or 0) + amount
  if sum > LARGEST_SUM or sum < -LARGEST_SUM then
    add(counters, part .. ":" .. name, sum)
    stored[part][name], sum = nil, 0
  end
  unwritten[part][name] = sum
end

local function write_counters()
  for part, sums in pairs(unwritten) do
    for name, sum in pairs(sums) do
      if sum ~= 0 then add(counters, part .. ":" .. name, sum) end
    end
  end
end

local has_flags -- Mostly nobody is a victim, and one look serves for all keys.
local function flags_of(key)
  if has_flags == nil then has_flags = redis.call("EXISTS", flags) == 1 end
  return has_flags and tonumber(redis.call("HGET", flags, key)) or 0
end

-- `next` is by counter, and `gap` is what the now plane has beyond that. Most bookings are in both, and have no gap.
local function count_into(delta, booking, flagged, sign)
  if not booking then return end
  local in_next = booking.next and flagged == 0 and sign or 0
  local beyond = (booking.now and sign or 0) - in_next
  for name, amount in pairs(booking.amounts) do
    delta.next[name] = (delta.next[name] or 0) + in_next * amount
    if beyond ~= 0 then delta.gap[name] = (delta.gap[name] or 0) + beyond * amount end
  end
end

-- Returns a move for each key that the edits concern, victims included, with its effect on the counters.
local function weigh(edits)
  local moves, by_key = {}, {}
  local function move_of(key)
    if not by_key[key] then
      local text = redis.call("HGET", bookings, key) or nil
      local booking, flagged = booking_in(text), flags_of(key)
      by_key[key] = { key = key, was = text, text = text, old = booking, new = booking,
        was_flagged = flagged, flagged = flagged, delta = { next = {}, gap = {} } }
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
    move.text, move.new = edit.booking, booking_in(edit.booking)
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
  local moved, freed = false, false
  for name, amount in pairs(move.delta.next) do
    local gap = move.delta.gap[name] or 0
    if amount ~= 0 then count("next", name, amount) end
    if gap ~= 0 then count("gap", name, gap) end
    moved, freed = moved or amount ~= 0 or gap ~= 0, freed or amount < 0 or amount + gap < 0
  end
  moved = moved or table.concat(old.signals or NONE, SEP) ~= table.concat(new.signals or NONE, SEP)
  if moved then touch(old.signals); touch(new.signals) end
  if freed then touch(old.frees) end
  if move.flagged ~= move.was_flagged then
    add(flags, move.key, move.flagged - move.was_flagged)
    touched[move.key], has_flags = true, true
  end
  if move.text ~= move.was then
    if move.text then redis.call("HSET", bookings, move.key, move.text) else redis.call("HDEL", bookings, move.key) end
    record("booking", move.key, new.body)
    touched[move.key] = true
  end
end
