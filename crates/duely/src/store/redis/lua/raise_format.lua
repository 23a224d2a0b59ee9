-- Gives a namespace of an older format this one, or notes that all its queues have it too.
--
-- KEYS: the namespace's `migration`, and its format. ARGV: the clock; `begin` or `end`.
--
-- Takes only from base.lua.

if ARGV[2] == 'begin' then
  call('SET', KEYS[2], FORMAT)
  -- A hash, because the permissions that Duely asks for can empty one, but cannot delete a string.
  call('HSET', KEYS[1], 'began', now)
else
  call('HDEL', KEYS[1], 'began')
end
