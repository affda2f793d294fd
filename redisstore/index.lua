-- Lists the tenant ARGV[1] as paused for ARGV[2], in the timed set KEYS[1], so that Resume finds it.
prune(KEYS[1])
put(KEYS[1], ARGV[1], math.max(now + ARGV[2], tonumber(redis.call('ZSCORE', KEYS[1], ARGV[1])) or 0))
return 0
