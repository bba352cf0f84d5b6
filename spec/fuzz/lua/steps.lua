-- What an episode does: calls, operators, frees and collections, and more of these inside callbacks and finalizers.
local attempt = require "spec.fuzz.lua.attempt"
local dice = require "spec.fuzz.lua.dice"
local examples = require "spec.fuzz.lua.examples"
local neap = require "neap"
local pointer = require "neap.pointer"
local pool = require "spec.fuzz.lua.pool"
local surface = require "spec.fuzz.lua.surface"
local values = require "spec.fuzz.lua.values"

local chance, pick, random, pack = dice.chance, dice.pick, math.random, attempt.pack

-- `left` bounds an episode, however often its callbacks are called.
local steps = { left = 0 }

local MOST_DEPTH = 4

local function quoted_words(entry)
  local words = {}
  for word in entry.meaning:gmatch '"(.-)"' do
    words[#words + 1] = word
  end
  return words
end

local function plausible_arguments(entry)
  local args, words = { n = 0 }, quoted_words(entry)
  for _, param in ipairs(entry.params) do
    for _ = 1, param.name == "..." and pick { 0, 1, 1, 1, 2, 3 } or 1 do
      args.n = args.n + 1
      if not param.optional or chance(0.6) then args[args.n] = values.of(param.type, words) end
    end
  end
  return args
end

local function with_one_change(args)
  local changed, place = pack(unpack(args, 1, args.n)), random(args.n + (chance(0.1) and 1 or 0))
  changed[place], changed.n = values.changed(changed[place]), math.max(changed.n, place)
  return changed
end

local function field(object, name) return object[name] end

-- Each module has a `forward` of its own, which need not suit another.
local function wrong_self()
  local value = values.wild()
  local meta = getmetatable(value)
  return not (type(meta) == "table" and meta.is_module) and value or nil
end

local function call_entry(entry)
  local fn, args = surface.function_of(entry), plausible_arguments(entry)
  if chance(0.15) then args = with_one_change(args) end
  local class = entry.owner or entry.name
  local self = not fn and (pool.get(class) or values.make(class))
  if self and entry.owner then
    fn, args = self[entry.name], pack(self, unpack(args, 1, args.n))
    if chance(0.05) then args[1] = wrong_self() end
  end
  if fn or self then attempt.run(entry.path, fn or self, args, surface.class_of(entry)) end
end

function values.make(class)
  for _ = 1, surface.makers[class] and 3 or 0 do
    if steps.left <= 0 or pool.get(class) then break end
    steps.left = steps.left - 1
    local make = pick { call_entry, examples.run }
    make(pick(surface.makers[class]))
  end
  return pool.get(class)
end

local function call_anything() call_entry(pick(surface.entries)) end

-- Around each call of an example go near misses and other steps. Its tensors get other layouts, or the other device.
function examples.intercept(name, fn, args, class)
  while chance(0.3) do
    attempt.run(name, fn, with_one_change(args), class)
  end
  if chance(0.1) then steps.take() end
  local results = attempt.run(name, fn, args, class) or error(attempt.RAISED)
  if neap.is_tensor(results[1]) then results[1] = pool.add(values.rehoused(results[1])) end
  return unpack(results, 1, results.n)
end

local function run_example() examples.run(pick(surface.entries)) end

-- A few classes would otherwise get a small share of the calls, and never a long history.
local function call_on_one_class()
  local class = pick(dice.keys(surface.makers))
  for _, entry in ipairs(surface.entries) do
    if (entry.owner or entry.name) == class and chance(0.4) then
      pick { call_entry, call_entry, examples.run }(entry)
    end
  end
end

local OPERATORS = {}
for code in ("a+b a-b a*b a/b a^b a%b -a #a a==b a<b a<=b a..b a[b] a(b,c) tostring(a)"):gmatch "%S+" do
  OPERATORS[code] = load("local a, b, c = ... return (" .. code .. ")", "=example")
end
OPERATORS["a[b]=c"] = load("local a, b, c = ... if type(a) == 'userdata' then a[b] = c end", "=example")

local function use_operator()
  local code, subject = pick(dice.keys(OPERATORS)), pool.any()
  local other = values.of(chance(0.8) and "Operand|integer" or "any", {})
  if chance(0.2) and not code:find "[[(]" then
    subject, other = other, subject
  end
  -- The FFI's own operators are not neap's to check.
  if type(subject) == "cdata" then return end
  attempt.run(code, OPERATORS[code], pack(subject, other, values.of("Operand", {})))
end

local function set_rate()
  local optimizer = pool.get "Optimizer"
  if optimizer then attempt.run("lr=", function(lr) optimizer.lr = lr end, pack(values.changed(0.1))) end
end

local function free_something()
  local victim = chance(0.6) and pool.get "Tensor" or pool.any()
  if neap.is_tensor(victim) and chance(0.4) then return attempt.run("revoke", pointer.revoke, pack(victim)) end
  local indexed, free = pcall(field, type(victim) ~= "cdata" and victim, "free")
  if indexed and type(free) == "function" then attempt.run("free", free, pack(victim)) end
end

local in_finalizer = false

local function free_tensor() attempt.run("free", neap.free, pack(pool.get "Tensor")) end

-- Inside a finalizer, some versions of LuaJIT never leave a compiled loop over `pairs`.
local function plant_finalizer()
  local action = jit.status() and free_tensor or pick { free_something, steps.take }
  getmetatable(newproxy(true)).__gc = function()
    if steps.left <= 0 then return end
    in_finalizer = true
    steps.guarded(action)
    in_finalizer = false
  end
end

local function collect() collectgarbage(chance(0.1) and "collect" or "step", 50) end

local function squeeze_memory()
  local device = values.of("Device", {}) == "cuda" and "cuda" or "cpu"
  neap.set_memory_limit(neap.memory(device).live + pick { 0, 100, 1000, 10000 }, device)
  steps.take()
  attempt.restore_limits()
end

-- It has gradients for whichever of the newest tensors have them.
local function loss()
  local total = pool.get("Tensor", 0):cast("float32"):sum()
  for _ = 1, 3 do
    pcall(function() total = total + pool.get("Tensor"):cast("float32"):sum() end)
  end
  return total
end

function values.callback()
  local count, ending = random(0, 5), random()
  return function(...)
    for i = 1, select("#", ...) do
      pool.add((select(i, ...)))
    end
    for _ = 1, count do
      steps.take()
    end
    if ending < 0.07 then error(attempt.RAISED) end
    if ending < 0.14 and not in_finalizer then coroutine.yield() end
    if ending < 0.25 then return values.wild() end
    if ending < 0.4 then return ... end
    if ending < 0.55 then return pool.get("Tensor", 0), pool.get "Tensor" end
    local made, total = pcall(loss)
    return made and total or nil
  end
end

local function twice_compiled(fn, x)
  local compiled = pool.add(neap.compile(fn), "Compiled")
  compiled(x)
  return (compiled(x))
end

local ENCLOSURES = {
  scope = function(fn, x) return (neap.scope(fn, x)) end,
  grad = function(fn, x) return (neap.grad(x, fn, x)) end,
  compile = twice_compiled,
  freeze = function(fn, x) return (pool.add(neap.freeze(fn, x), "Plan")(x)) end,
  job = function(fn, x) return (pool.add(neap.freeze(fn, x):start(x), "Job"):step(0)) end,
  rule = function(fn, x) return (neap.grad(x, neap.custom_op { forward = neap.sum, backward = fn }, x)) end,
}

local function enclose()
  local name = pick(dice.keys(ENCLOSURES))
  attempt.run(name, ENCLOSURES[name], pack(values.callback(), values.of("Tensor", {})))
end

-- While a coroutine is suspended in a callback, another goes on. Some are never resumed.
local function switch_coroutines()
  local depth, worker = attempt.depth, coroutine.create(steps.take)
  repeat
    assert(coroutine.resume(worker))
    attempt.depth = depth
    if coroutine.status(worker) == "dead" then return end
    steps.take()
  until chance(0.2)
end

local ACTIONS = {}
for _, weighted in ipairs {
  { call_anything, 20 },
  { run_example, 20 },
  { call_on_one_class, 4 },
  { use_operator, 6 },
  { enclose, 8 },
  { free_something, 4 },
  { plant_finalizer, 3 },
  { switch_coroutines, 2 },
  { squeeze_memory, 2 },
  { collect, 1 },
  { set_rate, 1 },
} do
  for _ = 1, weighted[2] do
    ACTIONS[#ACTIONS + 1] = weighted[1]
  end
end

function steps.take()
  steps.left = steps.left - 1
  if steps.left >= 0 and attempt.depth <= MOST_DEPTH then pick(ACTIONS)() end
end

-- Runs `action` in a coroutine, to its end. An error here is the fuzzer's own.
function steps.guarded(action)
  local worker = coroutine.create(action)
  while coroutine.status(worker) ~= "dead" do
    local ok, message = coroutine.resume(worker)
    if not ok then attempt.unclear[message] = debug.traceback(worker, message) end
  end
end

return steps
