-- Runs each piece of work with each of its allocations failing in turn. host.c gives the arguments.
local neap, attempt, is_at_rest = ...

local nn = neap.nn

-- Older LuaJITs crash in their own error path when a trace is refused memory.
if rawget(_G, "jit") then _G.jit.off() end

local function new_training()
  local model = nn.Sequential { nn.Linear(20, 3), nn.Tanh() }
  local params = model:parameters()
  local run = { model = model, optimizer = neap.optim.Adam(params) }
  local x, labels = neap.randn { 8, 20 }, neap.randint(1, 3, { 8 })
  local function train(batch)
    local grads, loss = neap.grad(params, function() return nn.cross_entropy(model(batch.x), batch.labels) end)
    run.optimizer:step(grads)
    return { loss = loss }
  end
  return train, { x = x, labels = labels }, function() return neap.io.encode_checkpoint(run) end, run
end

local function read_file(path)
  local file = assert(io.open(path, "rb"))
  local text = file:read "*a"
  file:close()
  return text
end

-- While the trials run it is a folder, in which a draft that was left behind would show.
local folder = os.tmpname()
local path = folder .. "/file"
os.remove(folder)

-- Each gives the work, a function that describes all that the work can change, and its traits. Work that `ends_late`
-- may fail after its last write, and has then been done whole.
local works = {}

function works.step()
  local train, batch, describe = new_training()
  return function() neap.scope(train, batch) end, describe, { ends_late = true }
end

function works.compile()
  local train, batch, describe = new_training()
  return function() neap.compile(train)(batch) end, describe, { ends_late = true }
end

function works.freeze()
  local train, batch, describe = new_training()
  return function() neap.freeze(train, batch):dot() end, describe
end

function works.plan()
  local train, batch, describe = new_training()
  local plan = neap.freeze(train, batch)
  return function() plan(batch) end, describe, { ends_late = true }
end

function works.job()
  local train, batch, describe = new_training()
  local plan = neap.freeze(train, batch)
  local job
  local function finish()
    job = job or plan:start(batch)
    repeat
    until job:step(0)
    job:result()
  end
  return finish, describe, { ends_late = true }
end

works["custom rule"] = function()
  local x, grad = neap.randn { 20 }, neap.zeros { 20 }
  local square = neap.custom_op {
    forward = function(t) return t * t end,
    backward = function(upstream, _, t) return upstream * t * 2 end,
  }
  local function slope()
    return neap.grad(x, function() return square(x):sum() end):sum()
  end
  return function() grad = neap.grad(x, slope) end, function() return neap.io.encode_npy(grad) end
end

works["second derivative of rows"] = function()
  local m, grad = neap.randn { 4, 20 }, neap.zeros {}
  local function cubes() return (m[1] * m[2] * m[3] * m[1]):sum() end
  local function slope() return neap.grad(m, cubes):sum() end
  return function() grad = neap.grad(m, slope) end, function() return neap.io.encode_npy(grad) end
end

function works.flush()
  local acc, ids = neap.accumulator(), neap.randint(1, 4, { 30, 2 })
  acc:add(0, ids:select(2, 1):cast "int32", ids, neap.randn { 30 }, neap.rand { 30 })
  local function describe()
    local summary = acc:serialize()
    return ("%d %d"):format(summary.stamp, summary.num_updates) .. neap.io.encode_npy(summary.gradients)
  end
  return function() acc:flush(0, 1) end, describe
end

function works.save()
  local run = select(4, new_training())
  neap.io.save(path, {})
  return function() neap.io.save_checkpoint(path, run, { note = "kept" }) end, function() return read_file(path) end
end

function works.load()
  local train, batch, describe, run = new_training()
  run.schedule, run.epoch, run.totals = neap.optim.lr_scheduler.StepLR(run.optimizer, 1), 0, neap.zeros { 20 }
  local bytes = describe()
  train(batch)
  run.schedule:step()
  run.epoch, run.totals = 1, neap.randn { 20 }
  return function() neap.io.decode_checkpoint(bytes, run) end, describe
end

-- Each token is longer than the last, and some end just where Jansson's buffer would have to grow.
function works.json()
  local text = ('[123456789012345, "%s", "%s", 7, "%s", 8]'):format(("a"):rep(30), ("b"):rep(70), ("c"):rep(3000))
  local values = {}
  return function() values = neap.io.decode_json(text) end, function() return table.concat(values, " ") end
end

function works.forest()
  local options = { rounds = 1, max_depth = 1, progress = false, names = { "the first column", "the second" } }
  local text, copy = neap.boost.train(neap.randn { 20, 2 }, neap.randn { 20 }, options):encode(), ""
  return function() copy = neap.boost.decode(text):encode() end, function() return copy end
end

local function settled_live()
  collectgarbage()
  collectgarbage()
  return neap.memory().live
end

local function prepare(make)
  neap.seed(1)
  return make()
end

local function outcomes(make)
  local work, describe = prepare(make)
  local before = describe()
  work()
  return before, describe()
end

-- Returns whether the work has that many allocations.
local function try(make, nth, lasts, before, after)
  local work, describe, traits = prepare(make)
  local reached, failure = attempt(nth, lasts, work)
  assert(is_at_rest(), "a call has not ended")
  if failure then
    assert(reached and failure:find "memory", failure)
    local state = describe()
    local is_excused = traits and traits.ends_late and state == after
    assert(state == before or is_excused, "it was left half done: " .. failure)
    if state ~= after then work() end
  end
  assert(describe() == after, "its outcome differs")
  return reached
end

local function try_each(name, lasts)
  local before, after = outcomes(works[name])
  local live, nth = settled_live(), 0
  repeat
    nth = nth + 1
    local ok, reached = pcall(try, works[name], nth, lasts, before, after)
    if not ok then error(("%s, allocation %d%s: %s"):format(name, nth, lasts and " and on" or "", reached), 0) end
    collectgarbage() -- a collection that Lua 5.4 makes for lack of memory runs no finalizer
  until not reached
  assert(nth > 1, name .. " allocates nothing")
  assert(settled_live() == live, name .. " leaks")
end

local trials = {}

--- Tries the named works, or else all. If the failure `lasts`, every allocation after the first to fail does so too.
function trials.run(lasts, ...)
  local names = { ... }
  for name in pairs(... and {} or works) do
    names[#names + 1] = name
  end
  table.sort(names)
  os.execute("mkdir " .. folder)
  for _, name in ipairs(names) do
    try_each(name, lasts)
  end
  os.remove(path)
  assert(os.remove(folder), "a save left a file behind")
end

return trials
