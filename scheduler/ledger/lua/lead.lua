-- lead.lua: take, renew or give up the lease of the one worker that dispatches orders.
-- Input  owner, milliseconds: 0 gives it up
-- Reply  "leading" | "following" | "lost"
if not attached then return "lost" end
local holder = redis.call("GET", leader)
if holder and holder ~= input.owner then return "following" end
if input.milliseconds == 0 then
  redis.call("DEL", leader)
  return "following"
end
redis.call("SET", leader, input.owner, "PX", input.milliseconds)
return "leading"
