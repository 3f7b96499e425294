-- apply.lua: apply updates, then sweep one step of what complete lists have shown to be gone.
-- Input  a Delivery, without the updates' bodies and bookings
-- ARGV   4 and on: those, in turn. They are JSON themselves, and would be slow to take out of the input
-- Reply  "done" | "more": call again to go on sweeping | "lost"
if not attached then return "lost" end

local function text_at(place)
  return ARGV[place] ~= "" and ARGV[place] or nil
end

local function kind_of(key)
  return string.match(key, "^[^/]*")
end

local floors = {}
local function floor_of(kind)
  floors[kind] = floors[kind] or redis.call("HGET", meta, "floor:" .. kind) or ""
  return floors[kind]
end

local function set_head(key, old, new)
  local kind = kind_of(key)
  if old then redis.call("ZREM", ages, kind .. SEP .. old.seen .. SEP .. key) end
  if new then
    redis.call("ZADD", ages, 0, kind .. SEP .. new.seen .. SEP .. key)
    redis.call("HSET", heads, key, cjson.encode(new))
  else
    redis.call("HDEL", heads, key)
  end
end

local function set_fact(key, old, update)
  if update.body then
    redis.call("HSET", facts, key, update.body)
    record("fact", key, update.body)
  elseif redis.call("HDEL", facts, key) == 1 then
    record("fact", key, nil)
  else
    return
  end
  touched[key] = true
  if (old or NONE).digest ~= update.digest then touch((old or NONE).signals); touch(update.signals) end

  local booked = redis.call("HGET", bookings, key) or nil
  if booked ~= update.booking then
    local booking = booking_in(booked)
    local reserved = booking and booking.token and booking.token == update.token
    local held = booking and not booking.now and update.shape and not update.booking
    if not (reserved or held) then
      for _, move in ipairs(weigh({ { key = key, booking = update.booking } })) do write_move(move) end
      booked = update.booking
    end
  end
  -- Only a key whose head names a shape is in the queue.
  if update.shape or (old or NONE).shape then requeue(key, update, update.shape and booking_in(booked)) end
end

local function apply(update, old)
  local key = update.key
  if not old then
    -- A complete list that lacked it is newer, so it is gone, and its tombstone may have been swept.
    if update.seen < floor_of(kind_of(key)) then return end
  elseif update.version <= old.version then
    if update.seen > old.seen then
      local before = { seen = old.seen }
      old.seen = update.seen
      set_head(key, before, old)
    end
    return
  end
  local first_seen = update.timed and (old and old.timed == update.timed and old.first_seen or input.now)
  if first_seen then update.body = string.sub(update.body, 1, -2) .. string.format(',"first_seen":%d}', first_seen) end
  set_fact(key, old, update)
  set_head(key, old, { version = update.version, seen = old and old.seen > update.seen and old.seen or update.seen,
    timed = update.timed, first_seen = first_seen,
    digest = update.digest, signals = update.signals, shape = update.shape, rank = update.rank })
end

-- Nearly every key of a rebuild is new. Nothing is to be compared or undone for those, and they are written together.
local new_facts, new_bookings = batch("HSET", facts), batch("HSET", bookings)
local new_heads, new_ages = batch("HSET", heads), batch("ZADD", ages)

-- A booking ends with its body and its signals, which serve only the journal.
local function needed_of(booking)
  local cut = is_unread and string.find(booking, ',"body":"', 1, true)
  return cjson.decode(cut and string.sub(booking, 1, cut - 1) .. "}" or booking)
end

-- Does what `apply` would for a key without a head or a booking, or returns false if the case is not that plain.
local function add_new(update)
  local key, kind, booking = update.key, kind_of(update.key), update.booking and needed_of(update.booking)
  if not update.body or update.timed or update.seen < floor_of(kind) then return false end
  if booking and (booking.victims or not (booking.now and booking.next) or flags_of(key) > 0) then return false end
  new_facts.add(key, update.body)
  new_ages.add("0", kind .. SEP .. update.seen .. SEP .. key)
  record("fact", key, update.body)
  touched[key] = true
  if update.digest then touch(update.signals) end
  if booking then
    new_bookings.add(key, update.booking)
    record("booking", key, booking.body)
    for name, amount in pairs(booking.amounts) do count("next", name, amount) end
    touch(booking.signals)
  end
  if update.shape then requeue(key, update, booking) end
  new_heads.add(key, cjson.encode({ version = update.version, seen = update.seen,
    digest = update.digest, signals = update.signals, shape = update.shape, rank = update.rank }))
  return true
end

local function apply_all(updates)
  local keys, met = {}, {}
  for i, update in ipairs(updates) do keys[i] = update.key end
  local found, booked = values_in(heads, keys), values_in(bookings, keys)
  for i, update in ipairs(updates) do
    local key = update.key
    update.body, update.booking = text_at(2 + 2 * i), text_at(3 + 2 * i)
    if met[key] or found[i] or booked[i] or not add_new(update) then
      write_batches()
      local head = met[key] and redis.call("HGET", heads, key) or found[i]
      apply(update, head and cjson.decode(head) or nil)
    end
    met[key] = true
  end
  write_batches()
end

local function sweep(kind, list)
  if list.version > floor_of(kind) then redis.call("HSET", meta, "floor:" .. kind, list.version) end
  local stale = redis.call("ZRANGEBYLEX", ages, "[" .. kind .. SEP, "(" .. kind .. SEP .. list.version,
    "LIMIT", 0, limits.sweep_step)
  for _, entry in ipairs(stale) do
    local key = last_part(entry)
    local old = load(heads, key)
    set_fact(key, old, NONE)
    set_head(key, old, nil)
  end
  if #stale == limits.sweep_step then return false end
  redis.call("HDEL", lists, kind)
  if redis.call("SREM", unlisted, kind) == 1 then redis.call("HSET", meta, "listed_at", position + #changes) end
  return true
end

apply_all(input.updates or NONE)
for _, list in ipairs(input.lists or NONE) do
  local waiting = load(lists, list.kind)
  if not waiting or list.sequence > waiting.sequence then redis.call("HSET", lists, list.kind, cjson.encode(list)) end
end

local applied = tonumber(redis.call("HGET", meta, "applied"))
for _, sequence in ipairs(input.sequences or NONE) do
  if sequence > applied then redis.call("SADD", arrived, sequence) end
end
while redis.call("SREM", arrived, applied + 1) == 1 do applied = applied + 1 end
redis.call("HSET", meta, "applied", applied)

local reply, kinds = "done", redis.call("HKEYS", lists)
table.sort(kinds)
for _, kind in ipairs(kinds) do
  local list = load(lists, kind)
  if list.sequence <= applied and not sweep(kind, list) then reply = "more" end
end
write_counters()
wake_stirred()
write_journal()
return reply
