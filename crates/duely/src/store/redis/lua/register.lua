-- Lists a queue in its namespace. A script, so that a full server still lets a worker start.
--
-- KEYS: the namespace's format, and its queues. ARGV: the clock; the format; the queue.

redis.call('SET', KEYS[1], ARGV[2], 'NX')
redis.call('SADD', KEYS[2], ARGV[3])
