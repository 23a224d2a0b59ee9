-- Notes that a schedule is put in a queue, or lists the queues in which one was.
--
-- KEYS: the namespace's scheduled queues, and its format. ARGV: the clock; `note` and a queue, or
-- `since` and a time. Returns the time, and for `since` the queues.
--
-- Takes only from base.lua.

if ARGV[2] == 'note' then
  call('ZADD', KEYS[1], now, ARGV[3])
  return { now, {} }
end
return { now, call('ZRANGEBYSCORE', KEYS[1], ARGV[3], '+inf') }
