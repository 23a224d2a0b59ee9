-- Begins the migration of a queue of format 1, or ends the script if the queue needs none. Until
-- migrate.lua is done, no other script of either format runs on the queue.
--
-- Takes only from base.lua.

do
  local counters = call('HGET', META, 'counters')
  if not counters or counters == READY then
    return { micros, 0, { 'done', 0, '' } }
  elseif #counters == 30 then
    -- The state starts with the old counters. It has no tick, promotion, claim, review or freeze.
    local state = counters .. pack('>I6I6I6BI2', NEVER, 0, 0, 0, 0)
    call('HSET', META, 'counters', MIGRATING, 'state', state, 'migration', 'leases 0')
  end
  expected_marker = MIGRATING -- luacheck: ignore 121
end
