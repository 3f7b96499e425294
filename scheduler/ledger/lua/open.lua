-- open.lua: attach to the ledger, starting a new life if it is not intact or whole, is to end, or has other terms.
-- Input  fresh: a name for a new life   ending: a life to end, if it is still the present one
--        terms: all that the caller's updates depend on
-- Reply  the present life, followed by " lost keys" if that ended the last one
--        | "taken": workers with other terms are still at work
if intact and known[1] ~= input.ending then
  local same_terms = redis.call("HGET", meta, "terms") == input.terms
  if same_terms and whole then return known[1] end
  if not same_terms and redis.call("EXISTS", tenancy) == 1 then return "taken" end
end
redis.call("UNLINK", unpack(KEYS))
redis.call("HSET", meta, "life", input.fresh, "replid", replid, "format", limits.format, "epoch", "",
  "position", 0, "horizon", 0, "applied", 0, "keys", 0, "terms", input.terms)
if input.terms ~= "" then redis.call("SET", tenancy, 1, "EX", limits.tenancy_seconds) end
return whole and input.fresh or input.fresh .. " lost keys"
