-- Reads the newest reports.
--
-- KEYS: the reports, and when each was made. ARGV: the clock; the limit.

local names = redis.call('ZREVRANGE', KEYS[2], 0, ARGV[2] - 1)
return names[1] and redis.call('HMGET', KEYS[1], unpack(names)) or {}
