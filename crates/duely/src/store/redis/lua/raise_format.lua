-- Gives a namespace of an older format this one.
--
-- KEYS: the namespace's format. ARGV: the clock.
--
-- Takes only from base.lua.

call('SET', KEYS[1], FORMAT)
