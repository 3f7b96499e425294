-- commit.lua: accept transactions until one conflicts, then give the claim back or put its shape to sleep.
-- Input  a Commit
-- Reply  the number of transactions accepted | "lost"
-- A repeat accepts nothing: the first call touched the keys that it edits.
if not attached then return "lost" end
local transactions, shape, sleep = input.transactions or NONE, input.shape, input.sleep

-- Stamps are written last, so a round's own changes never trip its guards.
local function outdated(signals)
  return input.position < horizon or touched_since(signals, input.position)
end

local function sum_of(moves, part)
  if #moves == 1 then return moves[1].delta[part] end
  local sums = {}
  for _, move in ipairs(moves) do
    for name, amount in pairs(move.delta[part]) do sums[name] = (sums[name] or 0) + amount end
  end
  return sums
end

local function fits(moves, ceilings)
  local next, gap = sum_of(moves, "next"), sum_of(moves, "gap")
  for _, ceiling in ipairs(ceilings or NONE) do
    local name = ceiling.counter
    local in_next = value_of("next", name) + (next[name] or 0)
    local in_now = in_next + value_of("gap", name) + (gap[name] or 0)
    if in_next > ceiling.limit or (not ceiling.next_only and in_now > ceiling.limit) then return false end
  end
  return true
end

local function accept(transaction)
  local keys = {}
  for i, edit in ipairs(transaction.edits) do keys[i] = edit.key end
  if outdated(keys) or outdated(transaction.guards) then return false end
  local moves = weigh(transaction.edits)
  if not fits(moves, transaction.ceilings) then return false end
  for _, move in ipairs(moves) do
    write_move(move)
    requeue(move.key, load(heads, move.key), move.new)
  end
  return true
end

local function park()
  local signals = sleep.signals or {}
  signals[#signals + 1] = shape
  redis.call("HSET", verdicts, shape, sleep.verdict)
  record("verdict", shape, sleep.verdict)
  -- What changed during the attempt would not touch its signals again, so the shape stays awake.
  local missed = outdated(signals)
  local state = { signals = not missed and signals or nil, rank = sleep.rank, rest = sleep.rest, tried = input.position }
  redis.call("HSET", shapes, shape, cjson.encode(state))
  if missed then return wake(shape) end
  for _, signal in ipairs(signals) do redis.call("ZADD", sleepers, 0, signal .. SEP .. shape) end
  if sleep.alarm then redis.call("ZADD", alarms, sleep.alarm, shape) end
end

local accepted = 0
while accepted < #transactions and accept(transactions[accepted + 1]) do accepted = accepted + 1 end
write_counters()
if input.note then record("note", tostring(accepted), input.note) end
wake_stirred()

-- A verdict counts even if the claim has passed on, or workers would take a slow shape from each other for ever.
local claim, waits = shape and load(claims, shape), sleep and accepted == #transactions
if claim and (waits or claim.owner == input.owner) then
  redis.call("HDEL", claims, shape)
  if waits and starting(members, shape, 1)[1] then
    park()
  else
    local state = load(shapes, shape)
    local fruitless = accepted == 0 and #transactions > 0 and (state.fruitless or 0) + 1 or nil
    redis.call("HSET", shapes, shape, cjson.encode({ rank = state.rank, fruitless = fruitless }))
    wake(shape)
  end
end
write_journal()
return tostring(accepted)
