-- stay.lua: say that a worker with this life's config is at work, or is leaving.
-- Input  leaving
-- Reply  "done" | "lost"
if not attached then return "lost" end
if input.leaving then redis.call("DEL", tenancy) else redis.call("SET", tenancy, 1, "EX", limits.tenancy_seconds) end
return "done"
