-- A queue's schedules. SCHEDULES holds each under its name, SCHEDULE_NAMES orders the names, and
-- TICKS orders them by cursor. The twin of engine/config.rs, with swap.lua and schedule.lua.
--
-- Takes only from base.lua, queue.lua and writes.lua.
-- Gives: SCHEDULE_NAMES, TICKS, load_schedule, read_schedule, index_tick, save_schedule,
--   add_schedule, find_first_tick, change_schedule.

local SCHEDULES, SCHEDULE_NAMES, TICKS = unpack(KEYS, 20)
IS_HASH[SCHEDULES] = true -- luacheck: ignore 122

-- Its cursor and its rule. What each tick sends follows.
local SCHEDULE = '>I6I4c0'

local function load_schedule(name)
  local record = get(SCHEDULES, name)
  if record then
    local is_whole, next_tick, rule, at = pcall(read, SCHEDULE, record)
    if not is_whole then
      damaged('schedule')
    end
    return { name = name, rule = rule, job = sub(record, at), next = next_tick }
  end
end

local function read_schedule()
  return { name = next_text(), rule = next_text(), job = next_text(), next = next_number() }
end

local function index_tick(schedule, score)
  put(TICKS, pack('>I6', schedule.next) .. schedule.name, score)
end

local function save_schedule(schedule)
  put(SCHEDULES, schedule.name, pack(SCHEDULE, schedule.next, #schedule.rule, schedule.rule) .. schedule.job)
  index_tick(schedule, '0')
end

local function add_schedule(schedule)
  save_schedule(schedule)
  put(SCHEDULE_NAMES, schedule.name, '0')
end

local function find_first_tick()
  local first = range(TICKS, '-', '+', '1')[1]
  queue.tick_at = first and read('>I6', first) or NEVER
end

-- Reads `put` and a schedule, or `remove` and a name, from the arguments. Returns the cursor of the
-- schedule that was put or removed, or NEVER.
local function change_schedule()
  local new = next_text() == 'put' and read_schedule()
  local old = load_schedule(new and new.name or next_text())
  if old then
    index_tick(old, false)
  end
  if new then
    -- With the same rule it keeps its cursor, so a restart skips and repeats no tick.
    if old and old.rule == new.rule then
      new.next = old.next
    end
    add_schedule(new)
  elseif old then
    put(SCHEDULES, old.name, false)
    put(SCHEDULE_NAMES, old.name, false)
  end

  local first_tick = queue.tick_at
  find_first_tick()
  if queue.tick_at < first_tick then
    queue.must_check = true
  end
  local changed = new or old
  return changed and changed.next or NEVER
end
