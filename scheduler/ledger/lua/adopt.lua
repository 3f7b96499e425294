-- adopt.lua: take an epoch, unless this life has one.
-- Input  epoch, kinds: those that must be listed, sequence: where this life's consumer starts
-- Reply  "adopted" | "kept" | "lost"
if not attached then return "lost" end
if redis.call("HGET", meta, "epoch") ~= "" then return "kept" end
redis.call("HSET", meta, "epoch", input.epoch, "applied", input.sequence)
redis.call("SADD", unlisted, unpack(input.kinds))
return "adopted"
