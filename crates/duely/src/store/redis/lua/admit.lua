-- Taking in new jobs. The twin of engine/admit.rs.
--
-- Takes from due.lua: generated_handle.
-- Takes from records.lua: BY_DUE, decode, load_jobs, set_payload_apart, payload_apart, forget,
--   note_error.
-- Takes from lanes.lua: load_lanes, lane_of.
-- Takes from history.lua: DEAD, DONE, SPENT, add_ended, load_indexed, ended_at, recently_done.
-- Takes from life.lua: enlist, delist, has_expired, successor_of, take_successor, set_successor.
-- Takes from lookup.lua: unfinished, bury_all_expired.
-- Gives: Answer, read_request, prefetch, admit.

-- The answers to a send, as replies.rs reads them.
local Answer = {
  CREATED = 1, KEPT = 2, REPLACED = 3, QUEUE_FULL = 4, KEY_FULL = 5, OTHER_KEY = 6,
  EXPIRES_FIRST = 7, UNDECLARED = 8,
}

-- Reads a job from the next two arguments: what the send asks for with a record whose times are still
-- to be resolved, and its payload. That comes apart, as Lua reads every byte of each string it makes.
local function read_request()
  local text = next_text()
  local handle, receipt, replace, is_carried_over, due_kind, expiry_kind, band, time, at =
    read('>I2c0Bc0BBBBBI6', text)
  local job = decode(handle, text, at)
  job.payload = next_text()
  local asked_time = job.due
  job.due = resolve(due_kind, asked_time)
  local asked_expiry = job.expires
  if expiry_kind > 0 then
    job.expires = max(resolve(expiry_kind, job.expires), 1)
  end
  if is_carried_over == 0 then
    job.sent_at = now
  end
  return {
    job = job,
    replace = replace == 1,
    -- The times that the sender named, if it named any.
    due_at = due_kind == AT and asked_time,
    expires_at = expiry_kind == AT and max(asked_expiry, 1),
    -- It was accepted by another queue.
    is_carried_over = is_carried_over == 1,
    -- For another queue's history: how and when it ended.
    band = band > 0 and band,
    ended_at = time,
    -- The handle of the record that keeps a `once` job from a repeat.
    receipt = receipt ~= '' and receipt,
  }
end

-- Loads at once the jobs and lanes that these requests name.
local function prefetch(requests)
  local handles, keys = {}, {}
  for i = 1, #requests do
    local job = requests[i].job
    if job.handle ~= '' then
      handles[#handles + 1] = job.handle
    end
    if job.key ~= '' then
      keys[#keys + 1] = job.key
    end
  end
  load_jobs(handles)
  load_lanes(keys)
end

-- Gives an accepted job its serial, and its id if it has none.
local function stamp(job)
  job.serial = take_serials(1)
  job.rank = job.serial
  if job.handle == '' then
    job.handle = generated_handle(job.due, job.serial)
  end
  set_payload_apart(job)
end

local function lack_of_room(key)
  if rules.capacity > 0 and queue.live >= rules.capacity then
    return Answer.QUEUE_FULL
  elseif rules.key_capacity > 0 and key ~= '' and lane_of(key).jobs >= rules.key_capacity then
    return Answer.KEY_FULL
  end
end

-- A script buries expired jobs once, however many sends it refuses for lack of room.
local has_made_room = false

-- Why there is no room for one more job, even once the expired ones are gone.
local function refusal(key)
  if not lack_of_room(key) then
    return nil
  end
  if queue.tidy_at <= now and not has_made_room then
    has_made_room = true
    bury_all_expired()
  end
  return lack_of_room(key)
end

-- Takes in the history of another queue. A record that is here already is not doubled.
local function admit_ended(request)
  local job = request.job
  local bands = request.band == DEAD and { DEAD } or { DONE, SPENT }
  for _, band in ipairs(job.handle ~= '' and bands or {}) do
    for _, member in ipairs(ended_at(job.handle, band, request.ended_at)) do
      local old = load_indexed(member)
      if old and old.sent_at == job.sent_at then
        local both_have_keys = old.idempotency_key and job.idempotency_key
        if not both_have_keys or old.idempotency_key == job.idempotency_key then
          return Answer.KEPT, old
        end
      end
    end
  end
  stamp(job)
  add_ended(job, request.band, request.ended_at)
  return Answer.CREATED, job
end

-- The job that has the id now. One that was cancelled while it ran has given it up.
local function owner_of_id(handle, found)
  if not found then
    return recently_done(handle)
  elseif found.successor then
    return successor_of(found)
  elseif found.cancelled == 0 then
    return found
  end
end

-- Whether replacing `old` would change nothing.
local function is_unchanged(old, request)
  local new = request.job
  -- A time that was already past when it was first sent became the time of that send.
  local is_same_time = new.due == old.due
    or (request.due_at and max(request.due_at, old.sent_at) == old.due)
  -- The job may be running or done by now, and its expiry past.
  local is_same_expiry = (request.expires_at or new.expires) == old.expires
  return is_same_time
    and is_same_expiry
    and new.priority == old.priority
    and new.headers == old.headers
    and new.size == old.size
    and new.payload == old.payload .. payload_apart(old.serial, old.size)
end

local function put_in_place_of(job, old, old_is_running)
  if old_is_running then
    local replaced = take_successor(old)
    if replaced then
      forget(replaced)
    end
    -- It is in no lane yet, so it can have no place at the front.
    job.standing = BY_DUE
    set_successor(old, job)
    return
  end
  if old then
    delist(old, false)
    forget(old)
  end
  enlist(job)
end

-- Returns the answer, and unless that is a refusal the job that now has the id.
local function admit(request, needs_room)
  if request.band then
    return admit_ended(request)
  end
  local job = request.job
  local found, lease, owner
  if job.handle ~= '' then
    found, lease = unfinished(job.handle)
    owner = owner_of_id(job.handle, found)
  end
  if owner then
    if request.replace and found and owner.key ~= job.key then
      return Answer.OTHER_KEY
    elseif not request.replace or is_unchanged(owner, request) then
      return Answer.KEPT, owner
    end
  end
  -- It arrives dead, so that a second import finds it among the dead and does not double it.
  if request.is_carried_over and not owner and has_expired(job, now) then
    note_error(job, job.expires, 'expired', false)
    return admit_ended({ job = job, band = DEAD, ended_at = job.expires })
  end
  -- A job from another queue may have been put off past its expiry by a retry.
  if not request.is_carried_over and has_expired(job, job.due) then
    return Answer.EXPIRES_FIRST
  end
  -- A queue can be over its capacity, and must still arrive whole when it is moved.
  local refused = needs_room and not request.is_carried_over and not found and refusal(job.key)
  if refused then
    return refused
  end

  stamp(job)
  put_in_place_of(job, found, lease)
  return owner and Answer.REPLACED or Answer.CREATED, job
end
