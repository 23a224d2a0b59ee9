-- Lists a queue in its namespace. A script, so that a full server still lets a worker start.
--
-- KEYS: the namespace's queues, and its format. ARGV: the clock; the queue.
--
-- Takes only from base.lua.

call('SET', KEYS[2], FORMAT, 'NX')
call('SADD', KEYS[1], ARGV[2])
