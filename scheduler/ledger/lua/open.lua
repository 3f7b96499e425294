-- open.lua: attach to the ledger, starting a new life if it is not intact or its life is to end.
-- Input  fresh: a name for a new life   ending: a life to end, if it is still the present one
-- Reply  the present life
if intact and known[1] ~= input.ending then return known[1] end
redis.call("UNLINK", unpack(KEYS))
redis.call("HSET", meta, "life", input.fresh, "replid", replid, "format", limits.format, "epoch", "",
  "position", 0, "horizon", 0, "applied", 0)
return input.fresh
