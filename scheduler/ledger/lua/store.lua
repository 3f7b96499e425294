-- store.lua: opens every script. It names the keys, and keeps the journal and the signals' stamps.
-- KEYS   as listed below, in the order of redis.py's _TABLES
-- ARGV   1 the life that the caller is attached to   2 the input, as JSON   3 the limits, as JSON
-- hash: life, terms, policy, replid, format, epoch, position, horizon, applied, listed_at, floor:<kind>
--       keys: how many lasting keys exist   middle: a position   written: the journal's bytes since middle
--       current_at, obstacle: a Freshness
--       terms is the config hash. Workers of 0.1.0 look for it under that name, and stand by.
local meta = KEYS[1]
local facts = KEYS[2] -- hash: key -> body
local heads = KEYS[3] -- hash: key -> what the ledger knows of its newest update, tombstones included
local ages = KEYS[4] -- sorted by text: kind, seen, key
local lists = KEYS[5] -- hash: kind -> the list that is waiting for its messages, or being swept
local unlisted = KEYS[6] -- set: kinds without a complete list
local arrived = KEYS[7] -- set: applied stream sequences that are ahead of meta.applied
local bookings = KEYS[8] -- hash: key -> booking
local flags = KEYS[9] -- hash: key -> how many bookings name it as a victim
local counters = KEYS[10] -- hash: next:<name> -> amount, gap:<name> -> what the now plane has beyond that
local stamps = KEYS[11] -- sorted set: signal -> position of its last touch
local journal = KEYS[12] -- stream, whose ids are positions
local places = KEYS[13] -- hash: key -> its entry in members
local members = KEYS[14] -- sorted by text: shape, rank, key
local shapes = KEYS[15] -- hash: shape -> its state
local ready = KEYS[16] -- sorted by text: rank, shape
local claims = KEYS[17] -- hash: shape -> its claim
local sleepers = KEYS[18] -- sorted by text: signal, shape
local alarms = KEYS[19] -- sorted set: shape -> when to wake it
local verdicts = KEYS[20] -- hash: shape -> why it waits
local leader = KEYS[21] -- string with an expiry: the worker that dispatches
local busy = KEYS[22] -- sorted set: worker -> when it last got a claim
local tenancy = KEYS[23] -- sorted set with an expiry: worker with this life's config -> when it last said so

local life, input, limits = ARGV[1], cjson.decode(ARGV[2]), cjson.decode(ARGV[3])
local SEP, PAST_SEP, NONE = "\1", "\2", {}
local changes, touched = {}, {}

local MEASURE_BYTES = 32768 -- The journal is held against Redis's free memory each time it has grown by this.

-- Redis removes a key that becomes empty, so only the number that the last script left shows a loss.
local lasting = {}
for _, key in ipairs(KEYS) do
  if key ~= leader and key ~= tenancy then lasting[#lasting + 1] = key end
end

-- A promoted replica or a loaded file may lack commits. Either has a new replication id.
local replid = string.match(redis.call("INFO", "replication"), "master_replid:(%x+)")
local known = redis.call("HMGET", meta, "life", "replid", "format", "position", "horizon", "keys")
local intact = known[2] == replid and tonumber(known[3]) == limits.format
local whole = redis.call("EXISTS", unpack(lasting)) >= tonumber(known[6] or 0)
local attached = intact and whole and known[1] == life
local position, horizon = tonumber(known[4]), tonumber(known[5])

local function load(hash, field)
  local text = redis.call("HGET", hash, field)
  return text and cjson.decode(text) or nil
end

local function add(hash, field, amount)
  if amount ~= 0 and redis.call("HINCRBY", hash, field, string.format("%d", amount)) == 0 then
    redis.call("HDEL", hash, field)
  end
end

local MOST_ARGUMENTS = 1000 -- `unpack` has a limit.

local function values_in(hash, fields)
  local values = {}
  for first = 1, #fields, MOST_ARGUMENTS do
    local part = redis.call("HMGET", hash, unpack(fields, first, math.min(#fields, first + MOST_ARGUMENTS - 1)))
    for i = 1, #part do values[first + i - 1] = part[i] end
  end
  return values
end

-- Gathers pairs for an HSET or a ZADD, which nothing can read until `write_batches`.
local batches = {}
local function batch(command, key)
  local arguments, n, this = {}, 0, {}
  function this.write()
    if n > 0 then redis.call(command, key, unpack(arguments, 1, n)) end
    n = 0
  end
  function this.add(one, other)
    arguments[n + 1], arguments[n + 2], n = one, other, n + 2
    if n == MOST_ARGUMENTS then this.write() end
  end
  batches[#batches + 1] = this
  return this
end

local function write_batches()
  for _, each in ipairs(batches) do each.write() end
end

-- Entries of a set sorted by text whose first part is `prefix`.
local function starting(set, prefix, count)
  return redis.call("ZRANGEBYLEX", set, "[" .. prefix .. SEP, "(" .. prefix .. PAST_SEP, "LIMIT", 0, count)
end

local function last_part(entry)
  return string.match(entry, SEP .. "([^" .. SEP .. "]*)$")
end

-- Nobody has a view before the first lists are complete. Once they have outgrown the journal, it serves no history
-- either, so changes are only counted. Nor has anything been claimed, so no signal is awaited.
local is_unread = attached and horizon > 0 and redis.call("EXISTS", unlisted) == 1

local function record(table_name, key, body)
  changes[#changes + 1] = is_unread or '["' .. table_name .. '",' .. cjson.encode(key) .. "," .. (body or "null") .. "]"
end

local function touch(signals)
  if is_unread then return end
  for _, signal in ipairs(signals or NONE) do touched[signal] = true end
end

local function touched_since(signals, seen)
  for _, signal in ipairs(signals or NONE) do
    if tonumber(redis.call("ZSCORE", stamps, signal) or 0) > seen then return true end
  end
  return false
end

-- Its first write is one that a full Redis takes, and Redis lets a script go on once it has written.
local function trim_journal(to)
  if to <= horizon then return end
  horizon = to
  redis.call("XTRIM", journal, "MINID", string.format("%d-1", horizon))
  redis.call("ZREMRANGEBYSCORE", stamps, "-inf", horizon)
  redis.call("HSET", meta, "horizon", horizon)
end

local function bytes_allowed()
  local info = redis.call("INFO", "memory")
  local limit = tonumber(string.match(info, "\nmaxmemory:(%d+)") or 0)
  if limit == 0 then return limits.journal_bytes end
  return math.min(limits.journal_bytes, limit - string.match(info, "\nused_memory:(%d+)"))
end

-- The journal has two halves, so that no entry's size need be kept. When the newer is full, the older goes.
local function bound_bytes(added)
  local written = redis.call("HINCRBY", meta, "written", added)
  if written % MEASURE_BYTES >= added or written < bytes_allowed() / 2 then return end
  trim_journal(tonumber(redis.call("HGET", meta, "middle") or 0))
  redis.call("HSET", meta, "middle", position, "written", 0)
end

local function write_journal()
  if #changes == 0 then return end
  position = position + #changes
  if is_unread then
    redis.call("HSET", meta, "position", position)
    return trim_journal(position)
  end
  local stamp, new_stamps = string.format("%d", position), batch("ZADD", stamps)
  for signal in pairs(touched) do new_stamps.add(stamp, signal) end
  new_stamps.write()
  local entry = string.format('{"life":%s,"position":%d,"work":%s,"changes":[', cjson.encode(life), position,
    tostring(redis.call("EXISTS", ready) == 1))
  entry = entry .. table.concat(changes, ",") .. "]}"
  local clock = redis.call("TIME")
  redis.call("XADD", journal, string.format("%d-0", position), "entry", entry,
    "at", string.format("%d.%06d", clock[1], clock[2]))
  redis.call("HSET", meta, "position", position)
  if position - horizon > limits.journal_length + math.floor(limits.journal_length / 100) then
    trim_journal(position - limits.journal_length)
  end
  bound_bytes(#entry)
end

-- redis.py passes each script's own text to this, as a function.
local function run(script)
  local reply = script()
  if reply ~= "lost" and reply ~= "taken" then
    local counted, present = redis.call("HGET", meta, "keys"), redis.call("EXISTS", unpack(lasting))
    if counted and tonumber(counted) ~= present then redis.call("HSET", meta, "keys", present) end
  end
  return reply
end
