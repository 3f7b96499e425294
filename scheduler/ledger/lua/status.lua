-- status.lua: change nothing.
-- Reply  a Status | "lost"
if not attached then return "lost" end
return string.format('{"life":%s,"epoch":%s,"position":%d,"applied":%s,"unlisted":%d,"queued":%d}',
  cjson.encode(life), cjson.encode(redis.call("HGET", meta, "epoch")), position,
  redis.call("HGET", meta, "applied"), redis.call("SCARD", unlisted), redis.call("HLEN", places))
