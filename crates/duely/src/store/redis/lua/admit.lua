-- Taking in new jobs. The twin of sqlite/admit.rs.

local CREATED, KEPT, REPLACED, QUEUE_FULL, KEY_FULL, OTHER_KEY = 1, 2, 3, 4, 5, 6

-- A job in transit is a record whose times are still to be resolved, after what Rust asks for it.
-- Its payload comes apart, as Lua reads every byte of each string that it makes.
local function read_new(text, payload)
  local handle, replace, due_kind, expiry_kind, state, time, at = read('>I2c0BBBBI6', text)
  local job = decode(handle, text, at)
  job.payload = payload
  return { job = job, replace = replace == 1, due_kind = due_kind, expiry_kind = expiry_kind, state = state, ended_at = time }
end

local function stamp(job)
  job.serial = take_serials(1)
  if job.handle == '' then
    job.handle = generated_handle(job.due, job.serial)
  end
  set_payload_apart(job)
  return job
end

local function refusal(job)
  if rules.capacity > 0 and live >= rules.capacity then
    return QUEUE_FULL
  elseif rules.key_capacity > 0 and job.key ~= '' and lane_of(job.key).jobs >= rules.key_capacity then
    return KEY_FULL
  end
end

local function recently_done(handle)
  local job = rules.dedupe_for > 0 and (last_ended(handle, DONE) or last_ended(handle, SPENT))
  return job and job.ended_at + rules.dedupe_for > now and job or nil
end

-- A script buries expired jobs once, however many sends it refuses.
local has_expired = false

-- Returns the outcome, and the job that now has the id.
local function admit(new, always_room)
  local job = new.job
  local asked = job.due
  job.due = resolve(new.due_kind, asked)
  job.expires = new.expiry_kind > 0 and max(resolve(new.expiry_kind, job.expires), 1) or 0
  job.sent_at = job.sent_at > 0 and job.sent_at or now
  if new.state > 0 then
    local old = last_ended(job.handle, new.state, new.ended_at)
    if old and old.ended_at == new.ended_at and old.sent_at == job.sent_at then
      return KEPT, old
    end
    add_ended(stamp(job), new.state, new.ended_at)
    return CREATED, job
  end

  local found, lease, owner
  if job.handle ~= '' then
    found, lease = find(job.handle)
    if not found then
      owner = recently_done(job.handle)
    elseif found.successor ~= '' then
      owner = decode(job.handle, found.successor)
    elseif found.cancelled == 0 then
      owner = found
    end
  end
  if owner then
    if not new.replace then
      return KEPT, owner
    elseif found and owner.key ~= job.key then
      return OTHER_KEY
    end
    -- A time that was already past when it was first sent became the time of that send.
    local same_time = new.due_kind == AT and max(asked, owner.sent_at) == owner.due or job.due == owner.due
    if same_time and owner.size == job.size and owner.payload .. payload_apart(owner.serial, owner.size) == job.payload then
      return KEPT, owner
    end
  end
  if not found and not always_room and refusal(job) then
    if tidy_at <= now and not has_expired then
      has_expired = true
      expire()
    end
    if refusal(job) then
      return refusal(job)
    end
  end

  if lease then
    local old = take_successor(found)
    if old then
      forget(old)
    end
    set_successor(found, stamp(job))
  else
    if found then
      delist(found)
      forget(found)
    end
    enlist(stamp(job))
  end
  return owner and REPLACED or CREATED, job
end

-- Admits the jobs in the remaining arguments, and answers for each.
local function admit_rest(in_order, always_room)
  local news, handles, keys, answers = {}, {}, {}, {}
  for i = 1, (#ARGV - argument) / 2 do
    news[i] = read_new(next_text(), next_text())
    local job = news[i].job
    handles[#handles + 1] = job.handle ~= '' and job.handle or nil
    keys[#keys + 1] = job.key ~= '' and job.key or nil
  end
  load_jobs(handles)
  load_lanes(keys)
  for i, new in ipairs(news) do
    local outcome, job = admit(new, always_room)
    answers[i] = pack('>BI6I7', outcome, job and job.due or 0, job and job.serial or 0)
    if in_order and not job then
      break
    end
  end
  return table.concat(answers)
end
