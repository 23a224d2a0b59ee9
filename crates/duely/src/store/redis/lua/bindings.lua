-- Returns the bindings in a range. A script, so that the format is checked.
--
-- KEYS: the namespace's bindings, and its format. ARGV: the clock; the two ends of the range.
--
-- Takes only from base.lua.

return call('ZRANGEBYLEX', KEYS[1], ARGV[2], ARGV[3])
