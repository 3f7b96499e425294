-- claim.lua: lease the best ready shape to one worker.
-- Input  owner, limit: the most keys to return, now
-- Reply  a Claim | "none" | "lost"
if not attached then return "lost" end
if redis.call("HGET", meta, "epoch") == "" or redis.call("EXISTS", unlisted) == 1 then return "none" end

local live, listed = {}, redis.call("HGETALL", claims)
for i = 1, #listed, 2 do
  local shape, claim = listed[i], cjson.decode(listed[i + 1])
  -- An owner has one claim at a time, so its earlier one ended with a reply that it never got.
  if claim.owner == input.owner or input.now - claim.since >= limits.claim_seconds then
    redis.call("HDEL", claims, shape)
    stirred[shape] = true
  elseif input.now - claim.since < limits.precedence_seconds then
    live[#live + 1] = claim
  end
end
for _, shape in ipairs(redis.call("ZRANGEBYSCORE", alarms, "-inf", input.now, "LIMIT", 0, limits.sweep_step)) do
  stirred[shape] = true
end
redis.call("ZREMRANGEBYSCORE", busy, "-inf", input.now - limits.precedence_seconds)
wake_stirred()
write_journal()

-- Releases can wake shapes that do not fit faster than they are tried. By rank alone, those behind would starve.
local backlog, claimed = unpack(redis.call("HMGET", meta, "backlog", "claimed"))
local by_turn = backlog and input.now - backlog >= limits.backlog_seconds and claimed % limits.by_rank_every > 0
local line = by_turn and turns or ready

local entry = redis.call("ZRANGE", line, 0, 0)[1]
while entry and (load(shapes, last_part(entry)).rest or 0) > input.now do
  unready(entry)
  redis.call("ZADD", alarms, load(shapes, last_part(entry)).rest, last_part(entry))
  entry = redis.call("ZRANGE", line, 0, 0)[1]
end
if not entry then
  redis.call("HDEL", meta, "backlog")
  return "none"
end
if not backlog then redis.call("HSET", meta, "backlog", input.now, "claimed", 0) end
for _, claim in ipairs(live) do
  if claim.tier < tier(entry) or (claim.insists and claim.tier == tier(entry)) then return "none" end
end

local shape, keys = last_part(entry), {}
local insists = (load(shapes, shape).fruitless or 0) >= limits.insist_after
unready(entry)
redis.call("HINCRBY", meta, "claimed", 1)
if redis.call("EXISTS", ready) == 0 then redis.call("HDEL", meta, "backlog") end
redis.call("HSET", claims, shape,
  cjson.encode({ owner = input.owner, since = input.now, tier = tier(entry), insists = insists }))
for i, member in ipairs(starting(members, shape, input.limit)) do keys[i] = cjson.encode(last_part(member)) end

redis.call("ZADD", busy, input.now, input.owner)
local workers, lane = redis.call("ZRANGE", busy, 0, -1), 0
for _, worker in ipairs(workers) do
  if worker < input.owner then lane = lane + 1 end
end
return string.format('{"shape":%s,"position":%d,"keys":[%s],"lane":{"number":%d,"of":%d}}',
  cjson.encode(shape), position, table.concat(keys, ","), lane, #workers)
