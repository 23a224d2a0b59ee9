-- Freezes. While a bulk action lasts, nothing starts in its key, or in its queue. The twin of
-- engine/freeze.rs; act.lua begins and ends them.
--
-- Takes only from base.lua and queue.lua.
-- Gives: FREEZE, frozen_until, is_frozen.

-- Its owner, until when it lasts, 1 if it stops jobs, and its key. An empty key means the whole queue.
local FREEZE = '>c8I6BI2c0'

-- Until when this key is frozen, or with an empty key the whole queue.
local function frozen_until(key)
  local latest, at = 0, 1
  while at <= #queue.freezes do
    local _, time, stops_jobs, frozen_key, next_at = read(FREEZE, queue.freezes, at)
    if stops_jobs == 1 and frozen_key == key then
      latest = max(latest, time)
    end
    at = next_at
  end
  return latest
end

-- Whether the whole queue is.
local function is_frozen()
  return queue.freezes ~= '' and frozen_until('') > now
end
