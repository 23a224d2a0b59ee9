-- Adds or removes a binding. A script, so that a full server still lets a worker start.
--
-- KEYS: the namespace's bindings, and its format. ARGV: the clock; 1 to add; the binding.
-- Returns 1 if that changed anything.
--
-- Takes only from base.lua.

if ARGV[2] == '1' then
  return call('ZADD', KEYS[1], '0', ARGV[3])
end
return call('ZREM', KEYS[1], ARGV[3])
