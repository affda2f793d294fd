-- Takes in one sender's news of a limit's count and, if asked, tries to admit one attempt. See fleet.Count.
local senders, seen, leases, line = KEYS[3], KEYS[4], KEYS[5], KEYS[6]
local leaseLife, activeLife, senderLife = tonumber(ARGV[6]), tonumber(ARGV[7]), tonumber(ARGV[8])
local id, sender, number = ARGV[9], ARGV[10], tonumber(ARGV[11])
local held, cost, patience, earlier = tonumber(ARGV[12]), tonumber(ARGV[13]), tonumber(ARGV[14]), tonumber(ARGV[15])
local CHANGES = 16 -- where they start in ARGV, with four numbers each

local GRACE = 100000 -- that a sender may be late for its turn before it loses its place
local MIN_POLL, SLOT_POLL, MAX_POLL = 5000, 200000, 500000

s.born = s.born or id
if window > 0 then dropExpired() end

local function numbers(text)
  local a, b, c = string.match(text, '(%S+) (%S+) (%S+)')
  return tonumber(a), tonumber(b), tonumber(c)
end

-- A claim is a lease or a place in the line: a cost, since when it has stood, and until when it does.
local function claims(key)
  local fields, live = redis.call('HGETALL', key), {}
  for i = 1, #fields, 2 do
    local claimed, since, upto = numbers(fields[i + 1])
    if upto > time then
      live[fields[i]] = {cost = claimed, since = since}
    else
      redis.call('HDEL', key, fields[i])
    end
  end
  return live
end

local function claim(key, claimed, since, life)
  redis.call('HSET', key, sender, int(claimed) .. ' ' .. int(since) .. ' ' .. int(time + life))
  keep(key, now + life + IDLE)
end

local others = 0 -- what they have in flight
if window == 0 then
  for holder, lease in pairs(claims(leases)) do
    if holder ~= sender then others = others + lease.cost end
  end
end

local stamp, retry, earliest = 0, 0, 0

local function admit()
  local waiting, ahead, place = claims(line), 0, 0
  local mine = waiting[sender]
  local since = mine and mine.since or time
  for _, other in pairs(waiting) do
    if not mine then since = math.max(since, other.since + 1) end
    if other.since < since then ahead, place = ahead + other.cost, place + 1 end
  end

  if window > 0 then
    earliest = due(cost)
    retry = math.min(ahead > 0 and due(ahead + cost) or earliest, earliest + 2 * GRACE, MAX_POLL) -- those ahead may leave
  elseif others + held + ahead + cost > max then -- nobody knows when a slot comes free: ask less often the longer none has
    retry = math.ceil(math.min(math.max((time - get('admitted')) / 6, MIN_POLL) * (1 + place / 2), SLOT_POLL))
  end

  if retry == 0 then
    s.admitted, stamp = time, time
    if window > 0 then stamp = add(cost, margin) else held = held + cost end
  end
  if retry > 0 and earliest <= patience then
    claim(line, cost, since, retry + GRACE)
  elseif mine then
    redis.call('HDEL', line, sender)
  end
end

local last, made, lastStamp = numbers(redis.call('HGET', senders, sender) or '0 0 0')
if number > last or number == last and lastStamp == 0 and cost > 0 then -- a probe has no number
  for i = CHANGES, #ARGV, 4 do
    earlier = earlier + 1
    if earlier > made and window > 0 then
      local taken, added = tonumber(ARGV[i + 1]), tonumber(ARGV[i + 2])
      if taken > 0 then refund(tonumber(ARGV[i]), taken) end
      if added > 0 then add(added, tonumber(ARGV[i + 3])) end
    end
  end
  if #ARGV >= CHANGES and window > 0 then dropExpired() end
  if cost > 0 then admit() end
  if held > 0 then claim(leases, held, time, leaseLife) else redis.call('HDEL', leases, sender) end

  for _, gone in ipairs(redis.call('ZRANGEBYSCORE', seen, '-inf', int(time - senderLife))) do
    redis.call('HDEL', senders, gone)
    redis.call('ZREM', seen, gone)
  end
  redis.call('HSET', senders, sender, int(number) .. ' ' .. int(math.max(earlier, made)) .. ' ' .. int(stamp))
  redis.call('ZADD', seen, int(time), sender)
  keep(senders, now + senderLife)
  keep(seen, now + senderLife)
elseif number == last and lastStamp > 0 then
  stamp = lastStamp
  if window == 0 then held = held + cost end
end
save()

local used = total
if window == 0 then used = others + held elseif burst > 0 then used = math.ceil(lacks(bucket, time)) end
return {stamp, retry, earliest, math.min(used, 1e15), redis.call('ZCOUNT', seen, '(' .. int(time - activeLife), '+inf'), s.born}
