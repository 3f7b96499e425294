-- open.lua: attach to the ledger, starting a new life if it is not intact or whole, is to end, or has another config.
-- Input  fresh: a name for a new life   ending: a life to end, if it is still the present one
--        config_hash: of all that the caller's updates depend on
--        tenant: the caller   reading: if given, tenants whose config hash does not open with it are displaced
-- Reply  the present life, followed by " lost keys" if that ended the last one
--        | "taken": workers with another config are still at work
if intact and known[1] ~= input.ending then
  local terms = redis.call("HGET", meta, "terms") or ""
  if terms == input.config_hash then
    if whole then
      -- At once: the only other tenant may be stopped as soon as this worker is ready. A full Redis may refuse.
      if input.config_hash ~= "" then pcall(renew_tenancy, input.tenant) end
      return known[1]
    end
  elseif redis.call("EXISTS", tenancy) == 1 and string.sub(terms, 1, #input.reading) == input.reading then
    return "taken"
  end
end
redis.call("UNLINK", unpack(KEYS))
redis.call("HSET", meta, "life", input.fresh, "replid", replid, "format", limits.format, "epoch", "",
  "position", 0, "horizon", 0, "applied", 0, "keys", 0, "terms", input.config_hash)
if input.config_hash ~= "" then renew_tenancy(input.tenant) end
return whole and input.fresh or input.fresh .. " lost keys"
