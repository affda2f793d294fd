-- Takes in one process's news and, if asked, tries to admit one attempt. See fleet.Request and fleet.Reply.
local owner, id, admit = ARGV[1], ARGV[2], ARGV[3] == '1'
local rate, burst, concurrency = tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])
local spacing, jitter = tonumber(ARGV[7]), tonumber(ARGV[8])
local pauseFor, pauseCause, news, resumed = tonumber(ARGV[9]), ARGV[10], ARGV[11] == '1', ARGV[12]
local lesson, ban = ARGV[13], ARGV[14]
local lastBorn, lastClock, lastExpiry = ARGV[15], tonumber(ARGV[16]), tonumber(ARGV[17]) -- see receipt in eviction.go
local refused = tonumber(ARGV[18])

local LESSON, BAN, SEEN = 600 * SECOND, 86400 * SECOND, 10 * SECOND
local GRACE = 100000 -- that a process may be late for its turn before it loses its place
local SLACK = 10000 -- of lateness that costs no pace
local MIN_POLL, MAX_POLL = 5000, 200000

local changes = {}
local function set(field, value)
  s[field] = value
  table.insert(changes, field)
  table.insert(changes, value)
end

-- Has anything that this process's last exchange left here gone before its time? The second allows for rounding.
local vanished = (now + SECOND < lastExpiry and s.born ~= lastBorn)
  or (now + SECOND < lastClock + SEEN and not redis.call('ZSCORE', procs, owner))
if not s.born then set('born', id) end

local resent = redis.call('ZSCORE', done, id)
local lost = pauseFor > GRACE and get('pause') <= now and (s.resumed or resumed) == resumed
if not resent then
  if pauseFor > 0 and (news or lost) and now + pauseFor > get('pause') then
    set('pause', int(now + pauseFor))
    set('cause', pauseCause)
  end
  if refused > 0 then set('refusals', int(get('refusals') + refused)) end
  if lesson ~= '' then
    set('lesson', lesson)
    set('lesson_from', int(get('admissions')))
    set('lesson_end', int(now + LESSON))
  end
  if ban ~= '' then
    set('ban', ban)
    set('ban_end', int(math.max(now, get('pause')) + BAN))
  end
end

-- turn returns the process's place in the line of those that wait, from 0, and whether it is in it.
local function turn()
  for _, late in ipairs(redis.call('ZRANGEBYSCORE', patience, '-inf', int(now))) do
    redis.call('ZREM', line, late)
    redis.call('ZREM', patience, late)
  end
  local place = redis.call('ZRANK', line, owner)
  return place or redis.call('ZCARD', line), place
end

-- tokens returns the bucket's level. A pause leaves at most one.
local function tokens(waited)
  local level, from = tonumber(s.tokens) or burst, get('at')
  if get('pause') > from then
    level, from = math.min(level + (get('pause') - from) * rate / SECOND, 1), get('pause')
  end
  local slack = waited and math.min(SLACK * rate / SECOND, 0.5) or 0
  return math.min(level + math.max(now - from, 0) * rate / SECOND, burst + slack)
end

local admitted, retry, earliest, full, refilled = admit and resent and true, 0, 0, false, now
if admit and not resent and get('pause') <= now then
  local place, waited = turn()
  local level = rate > 0 and tokens(waited) or math.huge
  -- due returns how long until the rate would allow an attempt with so many others ahead.
  local function due(ahead)
    local wait = math.max(get('gap') - now, 0) + ahead * spacing
    if level < ahead + 1 then wait = math.max(wait, (ahead + 1 - level) / rate * SECOND) end
    return math.min(math.ceil(wait), 365 * BAN)
  end
  if concurrency > 0 then
    prune(slots)
    full = redis.call('ZCARD', slots) + place >= concurrency
    if full then -- a lease that is too long dates from before the clock stepped back
      for _, slot in ipairs(redis.call('ZRANGEBYSCORE', slots, int(now + LEASE + 1), '+inf')) do
        put(slots, slot, now + LEASE)
      end
    end
  end
  earliest, retry = due(0), due(place)
  if place > 0 and jitter > 0 then retry = math.max(retry, earliest + MIN_POLL) end
  admitted = retry == 0 and not full

  if admitted then
    if rate > 0 then
      level = level - 1
      set('tokens', string.format('%.9f', level))
      refilled = now + math.min((burst - level) / rate * SECOND, 365 * BAN)
    end
    set('at', int(now))
    if spacing + jitter > 0 then set('gap', int(now + math.max(spacing, due(0)) + jitter)) end
    set('admissions', int(get('admissions') + 1))
    if get('lesson_end') > now then set('lesson_end', int(now + LESSON)) end
    if concurrency > 0 then
      put(slots, id, now + LEASE)
      keep(slots, now + IDLE) -- so that volatile-ttl first evicts procs, whose loss is noticed
    end
    if waited then
      redis.call('ZREM', line, owner)
      redis.call('ZREM', patience, owner)
    end
  else
    retry = math.min(retry, earliest + 2 * GRACE) -- those ahead may have left by then
    if full then -- nobody knows when a slot comes free: ask less often the longer none has
      retry = math.max(retry, math.min(math.max((now - get('at')) / 6, MIN_POLL) * (1 + place / 2), MAX_POLL))
    end
    if not waited then redis.call('ZADD', line, int(now), owner) end
    put(patience, owner, now + retry + GRACE)
    keep(line, now + retry + GRACE)
  end
end

if s.pause ~= s.pause_seen then set('pause_seen', s.pause) end
local expiry = math.max(math.max(refilled, get('pause'), get('gap')) + IDLE, get('lesson_end'), get('ban_end'))
keep(state, expiry)
if #changes > 0 then
  redis.call('HSET', state, unpack(changes))
  if admitted or not admit then
    prune(done)
    put(done, id, now + RESEND)
  end
end
prune(procs)
put(procs, owner, now + retry + SEEN)

return {
  admitted and 1 or 0, math.ceil(retry), earliest, full and 1 or 0, redis.call('ZCARD', procs),
  math.max(get('pause') - now, 0), get('admissions'), get('admissions') - get('lesson_from'),
  s.cause or '', s.resumed or '', get('lesson_end') > now and s.lesson or '', get('ban_end') > now and s.ban or '',
  vanished and 1 or 0, s.born, now, math.floor(expiry), concurrency > 0 and redis.call('ZCARD', slots) or 0,
  get('refusals'),
}
