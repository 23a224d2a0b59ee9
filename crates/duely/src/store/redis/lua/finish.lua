-- A script's last step.
--
-- Takes from lanes.lua: save_lanes.
-- Takes from leases.lua: save_leases.
-- Gives: finish.

-- Writes all that the script has changed, and makes its reply.
local function finish(result)
  save_lanes()
  save_leases()
  for i = 2, #KEYS - 1 do
    write(KEYS[i])
  end
  return reply(result)
end
