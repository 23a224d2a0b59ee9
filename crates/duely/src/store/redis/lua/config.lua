-- Reads the queue's document.
--
-- ARGV: the clock. Returns its version and its text.
--
-- Takes only from base.lua and queue.lua.

return reply({ queue.version, call('HGET', META, 'document') or '' })
