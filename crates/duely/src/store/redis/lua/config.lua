-- Reads the queue's document.
--
-- ARGV: the clock. Returns its version and its text.

return reply({ version, call('HGET', META, 'document') or '' })
