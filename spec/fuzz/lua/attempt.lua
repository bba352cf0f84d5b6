-- Makes one call, and judges its error.
local journal = require "spec.fuzz.lua.journal"
local neap = require "neap"
local pool = require "spec.fuzz.lua.pool"

-- `unclear` has a report for each message that is not neap's own, or not at the caller's line.
local attempt = { count = 0, successes = 0, depth = 0, unclear = {}, published = {}, RAISED = "raised by a callback" }

local MEMORY_LIMIT, MOST_REPEATS = 2 ^ 22, 4

function attempt.pack(...) return { n = select("#", ...), ... } end

function attempt.restore_limits()
  neap.set_memory_limit(MEMORY_LIMIT)
  neap.set_memory_limit(MEMORY_LIMIT, "cuda")
  neap.set_threads(2)
end

-- Any string may serve as a path, which must stay in the folder. These options ask for as much time as they say.
local function tamed(value)
  if type(value) == "string" then return (value:gsub("^/", "_"):gsub("%.%./", "___")) end
  for _, key in ipairs(type(value) == "table" and { "rounds", "num_layers", "trace" } or {}) do
    local option = rawget(value, key)
    if option then rawset(value, key, (tonumber(option) or 0) > MOST_REPEATS and MOST_REPEATS or tamed(option)) end
  end
  return value
end

-- Code in the chunk "example" is a user's own, and may well make mistakes that Lua has the words for.
local function is_clear(message)
  if type(message) ~= "string" then return false end
  local text = message:match "^[^\n:]*fuzz/lua/%a+%.lua:%d+: (.*)"
  if text and text:find "^attempt to " and not text:find "^attempt to yield" then return false end
  text = text or message:match "^example:%d+: (.*)"
  return text and not text:find "^bad argument" or message:find(attempt.RAISED, 1, true)
end

-- Not a tail call, so that errors have a line to blame.
local function call(fn, args) return attempt.pack(fn(unpack(args, 1, args.n))) end

-- Gives the results, which join the pool, or nil.
function attempt.run(name, fn, args, declared)
  for i = 1, args.n do
    args[i] = tamed(args[i])
  end
  local depth = attempt.depth
  local line = journal.note(depth, name, args)
  attempt.count, attempt.depth = attempt.count + 1, depth + 1
  local ok, results = pcall(call, fn, args)
  attempt.depth = depth
  if name:find "^neap.set_" then attempt.restore_limits() end
  if ok then
    attempt.successes = attempt.successes + 1
    if name == "neap.publish" then table.insert(attempt.published, args[1]) end
    for i = 1, math.min(results.n, 4) do
      pool.add(results[i], i == 1 and declared or nil)
    end
    return results
  end
  if not is_clear(results) then
    local place = tostring(results):match "^.-:%d+: %a* ?%a*" or tostring(results)
    attempt.unclear[place] = attempt.unclear[place] or ("%s\n  from %s"):format(tostring(results), line)
  end
end

return attempt
