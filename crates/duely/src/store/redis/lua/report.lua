-- Keeps a consumer's report, and drops a few old ones.
--
-- KEYS: the reports, and when each was made. ARGV: the clock; the name; the report; how long to keep.

local now = ARGV[1] == '' and redis.call('TIME')[1] * 1000 or ARGV[1] / 1000
redis.call('HSET', KEYS[1], ARGV[2], ARGV[3])
redis.call('ZADD', KEYS[2], now, ARGV[2])
for _, name in ipairs(redis.call('ZRANGEBYSCORE', KEYS[2], '-inf', now - ARGV[4], 'LIMIT', 0, 20)) do
  redis.call('HDEL', KEYS[1], name)
  redis.call('ZREM', KEYS[2], name)
end
