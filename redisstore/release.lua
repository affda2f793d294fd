-- Frees the slot ARGV[1], and keeps a renewal that is on its way from bringing it back.
redis.call('ZREM', slots, ARGV[1])
if ARGV[2] == '1' then put(done, 'freed ' .. ARGV[1], now + RESEND) end
return 0
