-- Lifts the pause. The id ARGV[1] tells the other processes so, and must outlive what they think is left of it.
if s.resumed ~= ARGV[1] then
  local lifted = int(math.min(get('pause'), now))
  redis.call('HSET', state, 'resumed', ARGV[1], 'pause', lifted, 'pause_seen', lifted)
  keep(state, math.max(get('pause'), now) + 3600 * SECOND)
end
return 0
