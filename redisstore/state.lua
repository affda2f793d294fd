-- Goes before the scripts that use a state's hash. It reads the hash into s, and notes the time in it.
local procs, line, patience = KEYS[4], KEYS[5], KEYS[6]

local stored, s = redis.call('HGETALL', state), {}
for i = 1, #stored, 2 do s[stored[i]] = stored[i + 1] end
local function get(field) return tonumber(s[field]) or 0 end

-- A full Redis can refuse only a script's first write. This one is always first, so that probes fail as admissions do.
redis.call('HSET', state, 'clock', int(now))

-- If the clock has stepped back, the stored times go back with it, or every wait would grow by the step.
local step = math.max(get('clock'), get('at')) - now
if step > 0 then
  local fields = {'at', 'gap', 'lesson_end', 'ban_end', 'parts_end'}
  -- Otherwise a release that notes no time has set the pause, perhaps after the step.
  if s.pause == s.pause_seen then table.insert(fields, 'pause') end
  for _, field in ipairs(fields) do
    if s[field] then
      s[field] = int(get(field) - step)
      redis.call('HSET', state, field, s[field])
    end
  end
  -- Not the slots, which may have been renewed since the step: exchange.lua shortens those.
  for _, set in ipairs({procs, line, patience}) do
    for _, member in ipairs(redis.call('ZRANGE', set, 0, -1)) do redis.call('ZINCRBY', set, int(-step), member) end
  end
end
