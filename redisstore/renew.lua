-- Renews the slots in ARGV, or restores them if Redis has lost them.
for _, id in ipairs(ARGV) do
  if not redis.call('ZSCORE', done, 'freed ' .. id) then put(slots, id, now + LEASE) end
end
return 0
