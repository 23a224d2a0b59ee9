-- Keeps a consumer's report, and drops a few old ones.
--
-- KEYS: `meta`, the reports, when each was made, and the format. ARGV: the clock; the consumer's
-- name; the report; how long to keep one.
--
-- Takes only from base.lua and queue.lua.

local REPORTS, REPORTED = KEYS[2], KEYS[3]
call('HSET', REPORTS, ARGV[2], ARGV[3])
call('ZADD', REPORTED, now, ARGV[2])
for _, name in ipairs(call('ZRANGEBYSCORE', REPORTED, '-inf', now - ARGV[4], 'LIMIT', '0', '20')) do
  call('HDEL', REPORTS, name)
  call('ZREM', REPORTED, name)
end
return reply({})
