-- Returns the namespace's queues. A script, so that the format is checked.
--
-- KEYS: the namespace's queues, and its format. ARGV: the clock.
--
-- Takes only from base.lua.

return call('SMEMBERS', KEYS[1])
