-- Goes before each script. Times are microseconds on Redis's own clock.
local state, slots, done = KEYS[1], KEYS[2], KEYS[3]
local SECOND = 1e6
local LEASE = 5 * SECOND -- that a slot is held without renewal
local IDLE = 60 * SECOND -- that a state is kept after it has ceased to hold anyone back
local RESEND = 30 * SECOND -- within which a client may send a script again

local clock = redis.call('TIME')
local now = clock[1] * SECOND + clock[2]

-- Lua would write a time with too few digits.
local function int(n) return string.format('%.0f', n) end

-- keep makes key live until at least the given time.
local function keep(key, upto)
  local ms = math.ceil((upto - now) / 1000)
  if redis.call('PTTL', key) < ms then redis.call('PEXPIRE', key, int(ms)) end
end

-- A timed set is a sorted set whose scores are the times at which its members expire.
local function put(set, member, upto)
  redis.call('ZADD', set, int(upto), member)
  keep(set, upto)
end

local function prune(set) redis.call('ZREMRANGEBYSCORE', set, '-inf', int(now)) end
