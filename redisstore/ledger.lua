-- Goes before count.lua. It is constraint.Ledger, with its sums in a hash and its entries in a sorted set.
local entries = KEYS[2]
local max, window, burst = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local margin, quantum = tonumber(ARGV[4]), tonumber(ARGV[5])
local FOREVER = 100 * 365 * 86400 * SECOND
local memory = math.min(window * math.max(burst / max, 1), FOREVER) -- for which an entry matters

local stored, s = redis.call('HGETALL', state), {}
for i = 1, #stored, 2 do s[stored[i]] = stored[i + 1] end
local function get(field) return tonumber(s[field]) or 0 end

-- A full Redis can refuse only a script's first write. This one is always first, so that probes fail as admissions do.
redis.call('HSET', state, 'clock', int(now))

-- One key is no use without the other, and the senders put back a count that has a new birth.
if not s.born or get('total') > 0 and redis.call('EXISTS', entries) == 0 then
  redis.call('DEL', entries)
  s = {}
end

-- The count's time runs ahead of Redis's by all the steps back that Redis's has made, so stamps stay good.
local skew = get('skew') + math.max(get('clock') - now, 0)
local time = now + skew
local total = get('total')
local bucket, expired = {lacks = get('lacks'), at = get('at')}, {lacks = get('old_lacks'), at = get('old_at')}

local function lacks(b, at) return math.max(b.lacks - math.max(at - b.at, 0) * max / window, 0) end
local function take(b, at, cost) b.lacks, b.at = lacks(b, at) + cost, math.max(at, b.at) end

-- An entry is the member '<stamp> <cost>', with its stamp for a score.
local function parse(entry)
  local stamp, cost = string.match(entry, '(%S+) (%S+)')
  return tonumber(stamp), tonumber(cost)
end

local function dropExpired()
  local oldest = int(time - memory)
  local old = redis.call('ZRANGEBYSCORE', entries, '-inf', oldest)
  for _, entry in ipairs(old) do
    local stamp, cost = parse(entry)
    take(expired, stamp, cost)
    total = math.max(total - cost, 0) -- corrections can take it to where sums are rounded
  end
  if #old > 0 then redis.call('ZREMRANGEBYSCORE', entries, '-inf', oldest) end
end

-- change adds to the cost at a stamp, which stays at zero or above, and returns by how much it changed.
local function change(stamp, by)
  local score, cost = int(stamp), 0
  local entry = redis.call('ZRANGEBYSCORE', entries, score, score)[1]
  if entry then cost = select(2, parse(entry)) end
  by = math.max(by, -cost)
  if by == 0 then return 0 end
  if cost + by > 0 then redis.call('ZADD', entries, score, score .. ' ' .. int(cost + by)) end
  if entry then redis.call('ZREM', entries, entry) end
  total = total + by
  return by
end

-- add counts a cost from so long after now, and returns its stamp.
local function add(cost, after)
  local stamp = time + math.min(after, margin)
  if quantum > 0 and math.fmod(stamp, quantum) > 0 then stamp = stamp - math.fmod(stamp, quantum) + quantum end
  take(bucket, time, cost)
  change(stamp, cost)
  return stamp
end

local function refund(stamp, cost)
  local by = change(stamp, -cost)
  local lacking, floor = lacks(bucket, time), 0
  if burst > 0 then -- a bucket that has been full since has had those tokens back already, so the history is played again
    local replayed = {lacks = expired.lacks, at = expired.at}
    for _, entry in ipairs(redis.call('ZRANGE', entries, 0, -1)) do
      local at, spent = parse(entry)
      take(replayed, math.min(at, time), spent)
    end
    floor = math.min(lacking, lacks(replayed, time))
  end
  bucket = {lacks = math.max(lacking + by, floor), at = time}
end

-- due returns how long until there is room for a cost. One above the limit's size is taken for many attempts.
local function due(cost)
  if burst > 0 then
    local wait = (lacks(bucket, time) + cost - burst) * window / max
    return math.min(math.max(math.ceil(wait - 0.001), 0), FOREVER)
  end
  local windows = math.floor((cost - 1) / max)
  local over, wait, from = total + cost - windows * max - max, 0, 0
  while over > 0 do
    local page = redis.call('ZRANGE', entries, from, from + 15)
    if #page == 0 then break end
    for _, entry in ipairs(page) do
      local stamp, spent = parse(entry)
      if over > 0 then over, wait = over - spent, math.max(stamp + window - time, 0) end
    end
    from = from + #page
  end
  return math.min(math.ceil(wait + windows * window), FOREVER)
end

-- save writes the ledger, and keeps it for as long as anything in it counts.
local function save()
  local function exact(n) return string.format('%.17g', n) end
  redis.call('HSET', state, 'born', s.born, 'skew', int(skew), 'admitted', int(get('admitted')), 'total', int(total),
    'lacks', exact(bucket.lacks), 'at', int(bucket.at), 'old_lacks', exact(expired.lacks), 'old_at', int(expired.at))
  local life = 0
  local newest = redis.call('ZRANGE', entries, -1, -1)[1]
  if newest then life = math.max(parse(newest) + memory - time, 0) end
  if burst > 0 then life = math.max(life, math.min(lacks(bucket, time) * window / max, FOREVER)) end
  keep(state, now + life + IDLE)
  keep(entries, now + life + 2 * IDLE) -- it must not expire first
end
