-- Takes one bounded step of a queue's migration from format 1. META's field `migration` holds the
-- stage and a cursor in it, so any process can take the next step.
--
-- ARGV: the clock. In the last stage also: how many schedules were added before these; 1 if these
-- are the last; the new document; the schedules.
-- Returns the stage, or `done`. In the last stage also how many schedules it has, and the old
-- document if the caller brought none.
--
-- Takes from due.lua: BEHIND, SUCCESSOR, pointer.
-- Takes from records.lua: RECORD, extra, decode.
-- Takes from lanes.lua: is_paced, decode_lane, keys_from.
-- Takes from leases.lua: PACKED, CLOSED, load_lease, put_lease, index_lease, handle_at.
-- Takes from lookup.lua: file_slot, STEP.
-- Takes from finish.lua: finish.
-- Takes from schedules.lua: read_schedule, add_schedule, find_first_tick.

-- In format 1 a successor's record lay where the extras now do, and its pointer in the BEHIND band.
local function move_successor(handle)
  local record = get(JOBS, handle)
  local is_whole, _, _, _, extras_at = pcall(read, '>c37I2c0I2c0', record)
  if not is_whole or not pcall(read, RECORD, record) then
    return
  end
  local successor, rest_at = read('>I4c0', record, extras_at)
  if successor ~= '' then
    local extras = extra('s', successor)
    put(JOBS, handle, sub(record, 1, extras_at - 1) .. pack('>I4c0', #extras, extras) .. sub(record, rest_at))
    local job = decode(handle, successor)
    put(DUE, pointer(BEHIND, job.due, job), false)
    put(DUE, pointer(SUCCESSOR, job.due, job), '0')
  end
end

-- Running plain jobs are filed, so that the lease needs no span. Returns how many slots it has.
local function migrate_lease(token)
  local record = get(LEASES, token) or damaged('lease')
  local _, worker, marks_at = read('>c26I2c0', record)
  put_lease(token, '', worker, sub(record, marks_at))
  index_lease(token, '', '0')
  local lease = load_lease(token)
  for slot, mark in ipairs(lease.marks) do
    if mark == PACKED then
      file_slot(lease, slot)
    elseif mark ~= CLOSED then
      move_successor(handle_at(lease, slot))
    end
  end
  return #lease.marks
end

local function index_paces(keys)
  for i, record in ipairs(get_all(KEYED, keys)) do
    if is_paced(decode_lane(record)) then
      put(PACED, keys[i], '0')
    end
  end
end

-- Each takes its cursor, and returns the stage and the cursor to go on with. Nothing else changes
-- the queue meanwhile, so an index into a sorted set can be a cursor.
local stages = {}

function stages.leases(cursor)
  local index = tonumber(cursor)
  local tokens = ask('ZRANGE', DEADLINES, index, index + STEP - 1)
  local slots = 0
  for i, token in ipairs(tokens) do
    slots = slots + migrate_lease(token)
    if slots >= STEP then
      return 'leases', index + i
    end
  end
  return 'gates', 0
end

-- A lane that has no job has a gate.
function stages.gates(cursor)
  local index = tonumber(cursor)
  local keys = ask('ZRANGE', GATES, index, index + STEP - 1)
  index_paces(keys)
  if keys[STEP] then
    return 'gates', index + STEP
  end
  return 'lanes', ''
end

function stages.lanes(cursor)
  local keys = keys_from(cursor .. '\1', STEP)
  index_paces(keys)
  if keys[STEP] then
    return 'lanes', keys[STEP]
  end
  return 'schedules', 0
end

-- They lay in the document, which only Rust reads.
function stages.schedules(cursor)
  local count = tonumber(cursor)
  -- The caller has yet to read the document, or another process has been faster.
  if not has_arguments() or next_number() ~= count then
    return 'schedules', count
  end
  local is_last = next_number() == 1
  local document = next_text()
  while has_arguments() do
    add_schedule(read_schedule())
    count = count + 1
  end
  if not is_last then
    return 'schedules', count
  end
  if document ~= '' then
    call('HSET', META, 'document', document)
  end
  find_first_tick()
  return 'done', count
end

local progress = call('HGET', META, 'migration') or ''
local stage, cursor = progress:match('^(%a+) (.*)$')
local take_step = stages[stage] or damaged('queue')
stage, cursor = take_step(cursor)

if stage == 'done' then
  call('HSET', META, 'counters', READY)
  call('HDEL', META, 'migration')
  return finish({ stage, 0, '' })
end
call('HSET', META, 'migration', stage .. ' ' .. cursor)
if stage ~= 'schedules' then
  return finish({ stage, 0, '' })
end
local needs_document = #ARGV == 1
return finish({ stage, cursor, needs_document and call('HGET', META, 'document') or '' })
