-- stay.lua: say that a worker with this life's config is at work, or is leaving.
-- Input  tenant, policy_hash, leaving, deciding: a worker whose claim is to last from `now` on, freshness: a Freshness or false
-- Reply  "done" | "lost"
-- A worker also leaves between two attachments. Under release 0.1.0 the key is a string, and not its own.
if input.leaving and redis.call("TYPE", tenancy).ok == "zset" then
  redis.call("ZREM", tenancy, input.tenant)
  expire_with_last_tenant()
end
if not attached then return "lost" end
if not input.leaving then renew_tenancy(input.tenant) end
if not input.leaving and input.policy_hash ~= "" then redis.call("HSET", meta, "policy", input.policy_hash) end
local listed = input.deciding ~= "" and redis.call("HGETALL", claims) or NONE
for i = 1, #listed, 2 do
  local claim = cjson.decode(listed[i + 1])
  if claim.owner == input.deciding then
    claim.renewed = input.now -- Not `since`: the shapes behind it must not wait any longer for that.
    redis.call("HSET", claims, listed[i], cjson.encode(claim))
  end
end
if input.freshness then
  local current_at = math.max(input.freshness.current_at or 0, tonumber(redis.call("HGET", meta, "current_at") or 0))
  redis.call("HSET", meta, "current_at", string.format("%.3f", current_at), "obstacle", input.freshness.obstacle or "")
end
return "done"
