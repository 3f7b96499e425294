-- tenancy.lua: shared. The key exists until the last tenant has left, or has been silent for too long.

local function expire_with_last_tenant()
  local last = redis.call("ZRANGE", tenancy, -1, -1, "WITHSCORES")[2]
  if last then redis.call("PEXPIREAT", tenancy, string.format("%d", last + limits.tenancy_seconds * 1000)) end
end

local function renew_tenancy(tenant)
  local clock = redis.call("TIME")
  local milliseconds = clock[1] * 1000 + math.floor(clock[2] / 1000)
  redis.call("ZADD", tenancy, milliseconds, tenant)
  redis.call("ZREMRANGEBYSCORE", tenancy, "-inf", milliseconds - limits.tenancy_seconds * 1000)
  expire_with_last_tenant()
end
