-- queue.lua: shared. A shape that has members is in exactly one state: ready, claimed or asleep.
local stirred = {}

local function tier(rank)
  return string.match(rank, "^[^:]*")
end

-- A key's place follows from its fact and its booking alone.
local function requeue(key, head, booking)
  local shape = head and head.shape
  if shape and booking then shape = booking.shape end
  local old, new = redis.call("HGET", places, key), shape and (shape .. SEP .. head.rank .. SEP .. key) or false
  if old == new then return end
  if old then
    local left = string.match(old, "^[^" .. SEP .. "]*")
    redis.call("ZREM", members, old)
    redis.call("HDEL", places, key)
    touched[left], stirred[left] = true, true
  end
  if new then
    redis.call("ZADD", members, 0, new)
    redis.call("HSET", places, key, new)
    touched[shape], stirred[shape] = true, true
  end
end

local function wake(shape)
  if redis.call("HEXISTS", claims, shape) == 1 then return end
  local state = load(shapes, shape) or {}
  for _, signal in ipairs(state.signals or NONE) do redis.call("ZREM", sleepers, signal .. SEP .. shape) end
  redis.call("ZREM", alarms, shape)
  if state.entry then redis.call("ZREM", ready, state.entry) end
  local first = starting(members, shape, 1)[1]
  if first then
    local entry = (state.rank or string.match(first, SEP .. "(.*)" .. SEP)) .. SEP .. shape
    redis.call("ZADD", ready, 0, entry)
    state.entry, state.signals = entry, nil
    redis.call("HSET", shapes, shape, cjson.encode(state))
  else
    redis.call("HDEL", shapes, shape)
    if redis.call("HDEL", verdicts, shape) == 1 then record("verdict", shape, nil) end
  end
end

-- Most signals are of a kind, such as "pod/", for which nothing sleeps. One look then serves for them all.
local awaited_kinds = {}
local function may_be_awaited(signal)
  local kind = string.match(signal, "^([^/]*)/")
  if not kind then return true end
  if awaited_kinds[kind] == nil then
    -- "0" is the character after "/".
    local first = redis.call("ZRANGEBYLEX", sleepers, "[" .. kind .. "/", "(" .. kind .. "0", "LIMIT", 0, 1)
    awaited_kinds[kind] = #first == 1
  end
  return awaited_kinds[kind]
end

-- Each waking undoes one parking, so this is constant work when averaged over the parkings.
local function wake_stirred()
  if redis.call("EXISTS", sleepers) == 1 then
    for signal in pairs(touched) do
      local entries = may_be_awaited(signal) and starting(sleepers, signal, -1) or NONE
      for _, entry in ipairs(entries) do stirred[last_part(entry)] = true end
    end
  end
  local ordered = {}
  for shape in pairs(stirred) do ordered[#ordered + 1] = shape end
  table.sort(ordered)
  for _, shape in ipairs(ordered) do wake(shape) end
end
