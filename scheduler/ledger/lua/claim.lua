-- claim.lua: lease the best ready shape to one worker.
-- Input  owner, limit: the most keys to return, now, wake: a Wakeup
-- Reply  a Claim | "none" | "lost"
if not attached then return "lost" end
if redis.call("HGET", meta, "epoch") == "" or redis.call("EXISTS", unlisted) == 1 then return "none" end

local live, listed = {}, redis.call("HGETALL", claims)
for i = 1, #listed, 2 do
  local shape, claim = listed[i], cjson.decode(listed[i + 1])
  -- An owner has one claim at a time, so its earlier one ended with a reply that it never got.
  if claim.owner == input.owner or input.now - (claim.renewed or claim.since) >= limits.claim_seconds then
    redis.call("HDEL", claims, shape)
    stirred[shape] = true
  elseif input.now - claim.since < limits.precedence_seconds then
    live[#live + 1] = claim
  end
end
for _, shape in ipairs(redis.call("ZRANGEBYSCORE", alarms, "-inf", input.now, "LIMIT", 0, limits.sweep_step)) do
  stirred[shape] = true
end
for _, shape in ipairs(input.wake.shapes or NONE) do
  local state = load(shapes, shape)
  if state and (state.tried or 0) < (input.wake.position or 0) then stirred[shape] = true end
end
redis.call("ZREMRANGEBYSCORE", busy, "-inf", input.now - limits.precedence_seconds)
wake_stirred()
write_journal()

local function rank_in(entry)
  return string.match(entry, "^[^" .. SEP .. "]*")
end

-- Lua's own comparison goes by the server's locale, and the sorted sets go by bytes.
local function comes_before(one, other)
  for i = 1, math.min(#one, #other) do
    if one:byte(i) ~= other:byte(i) then return one:byte(i) < other:byte(i) end
  end
  return #one < #other
end

local function has_waited(entry)
  return redis.call("HEXISTS", verdicts, last_part(entry)) == 1
end

local function first_ready()
  local entry = redis.call("ZRANGE", ready, 0, 0)[1]
  while entry and (load(shapes, last_part(entry)).rest or 0) > input.now do
    redis.call("ZREM", ready, entry)
    redis.call("ZADD", alarms, load(shapes, last_part(entry)).rest, last_part(entry))
    entry = redis.call("ZRANGE", ready, 0, 0)[1]
  end
  return entry
end

local entry = first_ready()
if not entry then return "none" end
local shape, rank, waited, keys = last_part(entry), rank_in(entry), has_waited(entry), {}
-- New pods of one tier are decided side by side. But room that a pod has waited for goes strictly by rank.
for _, claim in ipairs(live) do
  local is_ahead = tier(claim.rank) < tier(rank) or (comes_before(claim.rank, rank) and (claim.waited or waited))
  if is_ahead or (claim.insists and tier(claim.rank) == tier(rank)) then return "none" end
end

local insists = (load(shapes, shape).fruitless or 0) >= limits.insist_after
redis.call("ZREM", ready, entry)
redis.call("HSET", claims, shape,
  cjson.encode({ owner = input.owner, since = input.now, rank = rank, waited = waited, insists = insists }))
local following = redis.call("ZRANGE", ready, 0, 0)[1]
local next_rank = following and (waited or has_waited(following)) and rank_in(following) or ""
for i, member in ipairs(starting(members, shape, input.limit)) do keys[i] = cjson.encode(last_part(member)) end

redis.call("ZADD", busy, input.now, input.owner)
local workers, lane = redis.call("ZRANGE", busy, 0, -1), 0
for _, worker in ipairs(workers) do
  if worker < input.owner then lane = lane + 1 end
end
return string.format('{"shape":%s,"position":%d,"rank":%s,"next_rank":%s,"keys":[%s],"lane":{"number":%d,"of":%d}}',
  cjson.encode(shape), position, cjson.encode(rank), cjson.encode(next_rank), table.concat(keys, ","), lane, #workers)
