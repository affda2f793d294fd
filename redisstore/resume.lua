-- Lifts the pause. The id ARGV[1] tells the other processes so, and must outlive what they think is left of it.
if redis.call('HGET', state, 'resumed') ~= ARGV[1] then
  local pause = tonumber(redis.call('HGET', state, 'pause')) or 0
  redis.call('HSET', state, 'resumed', ARGV[1], 'pause', int(math.min(pause, now)))
  keep(state, math.max(pause, now) + 3600 * SECOND)
end
return 0
