-- The files of a Redis script are put together in order, and share their local names. Each file's
-- first comment says which names it takes and gives, and this holds it to that.

std = 'lua51'
max_line_length = 110
read_globals = { 'KEYS', 'ARGV', 'redis', 'struct', 'cjson', 'cmsgpack' }

local FOLDER = 'crates/duely/src/store/redis/lua/'
include_files = { FOLDER }

local function first_comment(file)
  local text = assert(io.open(FOLDER .. file)):read('*a')
  return text:match('^.-\n\n')
end

-- The names in a list, each also as a key.
local function names(list)
  local found = {}
  for name in (list or ''):gmatch('[%a_]+') do
    found[#found + 1] = name
    found[name] = true
  end
  return found
end

local function given_by(file)
  return names(first_comment(file):match('%-%- Gives[ %a]*:(.-)%.'))
end

for file in io.popen('ls ' .. FOLDER):lines() do
  local taken = {}
  for _, common in ipairs({ 'base.lua', 'queue.lua', 'writes.lua' }) do
    for _, name in ipairs(given_by(common)) do
      taken[name] = { other_fields = true, read_only = name ~= 'queue' }
    end
  end
  for giver, list in first_comment(file):gmatch('%-%- Takes from (%S+):(.-)%.') do
    for _, name in ipairs(names(list)) do
      assert(given_by(giver)[name], file .. ' takes ' .. name .. ', which ' .. giver .. ' does not give')
      taken[name] = { other_fields = true }
    end
  end
  -- What a file gives need not be used in it.
  local may_be_unused = {}
  for i, name in ipairs(given_by(file)) do
    may_be_unused[i] = '2[13]1/' .. name
  end
  files[FOLDER .. file] = { read_globals = taken, ignore = may_be_unused }
end
