-- Seeded random programs, and a check that compile and freeze give the bits that they give eagerly.
--
-- A program is interpreted: it draws each step from its own generator, and fits the step to the shapes of the tensors
-- that it has made so far. Shapes are known while recording, so every way of running it takes the same steps.
local H = require "spec.support.helpers"
local neap = require "neap"
local nn, unpack = neap.nn, H.unpack

local CALLS, MOST_ELEMENTS, DEEPEST = 4, 20000, 2

local function words(text)
  local list = {}
  for word in text:gmatch "%S+" do
    list[#list + 1] = word
  end
  return list
end

local UNARY = words [[neg abs sign exp expm1 log log1p sqrt rsqrt sin cos tan tanh erf sigmoid relu silu softplus floor
  ceil round isnan logical_not gelu leaky_relu clone neg abs relu tanh sin]]
local BINARY = words [[add sub mul div pow mod floor_div minimum maximum atan2 eq ne lt le gt ge logical_and logical_or
  add add add add sub sub mul mul mul minimum maximum]]
local SMOOTH = { unary = words "neg tanh abs relu sin", binary = words "add sub mul add maximum" }
local REDUCTIONS = words "sum sum sum mean mean prod min max max var logsumexp"
local NUMBERS = { 0, 1, 2, 3, -1, -2, 7, 100, 0.5, -0.25, 0.1, 1 / 3, 1e-3, 2049, 16777217, 1e10 }

-- Lehmer's generator, since math.random has only one state.
local function dice(seed)
  local state = seed % 2147483646 + 1
  local function roll(n)
    state = state * 48271 % 2147483647
    return math.floor(state / 2147483647 * n) + 1
  end
  for _ = 1, 4 do
    state = (roll(2 ^ 20) * 1021 + state) % 2147483646 + 1
  end
  return roll
end

local function pick(roll, choices) return choices[roll(#choices)] end

local function is_float(t) return t:dtype():find "float" ~= nil end

local function broadcasts_to(from, to)
  local fits = #from <= #to
  for d = 1, fits and #from or 0 do
    fits = fits and (from[d] == 1 or from[d] == to[#to - #from + d])
  end
  return fits
end

-- A block of steps, with the tensors that it can reach.
local Block = {}
Block.__index = Block

function Block:pick(choices) return pick(self.roll, choices) end

function Block:add(t)
  if t:numel() <= MOST_ELEMENTS then self.pool[#self.pool + 1] = t end
  return t
end

-- Recent tensors are likelier, which makes chains.
function Block:tensor(suits)
  local count, t = #self.pool
  for _ = 1, 8 do
    t = self.pool[self.roll(2) == 1 and count + 1 - self.roll(math.min(count, 3)) or self.roll(count)]
    if not suits or suits(t) then break end
  end
  return t
end

function Block:array()
  return self:tensor(function(t) return t:ndim() > 0 and t:numel() > 0 end)
end

function Block:number()
  return self.roll(2) == 1 and self:pick(self.world.numbers) or self:pick(NUMBERS)
end

function Block:operand(like)
  if self.roll(4) == 1 then return self:number() end
  local shape, dtype = like:shape(), self.roll(4) > 1 and like:dtype()
  return self:tensor(function(t) return (not dtype or t:dtype() == dtype) and broadcasts_to(t:shape(), shape) end)
end

function Block:dim(t) return self.roll(math.max(t:ndim(), 1)) end

function Block:elementwise(t, ops)
  ops = self.program.ops or ops or { unary = UNARY, binary = BINARY }
  if self.roll(3) == 1 then return neap[self:pick(ops.unary)](t) end
  local op, other = neap[self:pick(ops.binary)], self:operand(t)
  return self.roll(3) == 1 and op(other, t) or op(t, other)
end

function Block:chain(t, length)
  local ops = self.roll(3) > 1 and SMOOTH or nil
  for _ = 1, length do
    t = self:elementwise(t, ops)
    if self.roll(4) == 1 then self:add(t) end
  end
  return t
end

function Block:view(t)
  local kind, dim = self.roll(8), self:dim(t)
  if t:ndim() == 0 or kind == 1 then return t:ndim() < 4 and t:unsqueeze(dim) or t:detach() end
  if kind == 2 then return t:transpose(dim, self:dim(t)) end
  if kind == 3 then return t:reshape(self.roll(2) == 1 and { -1 } or { t:size(-1), -1 }) end
  if kind == 4 then return t:slice(dim, 1, 1):expand(t:shape()) end
  local size = t:size(dim)
  -- A view that moves from call to call.
  if kind == 5 then return t:select(dim, (self.roll(9) + self.world.shift) % math.max(size, 1) + 1) end
  local first = self.roll(size)
  return t:slice(dim, first, first + self.roll(size - first + 2) - 2, self.roll(2))
end

function Block:reduce(t)
  local dims = self:pick { false, self:dim(t), self:dim(t), { 1, -1 } }
  return neap[self:pick(REDUCTIONS)](t, dims or nil, self.roll(2) == 1)
end

-- Positions in 1..size, unless this call was given a bad one.
function Block:index(size)
  if size >= self.program.least_size and self.roll(2) == 1 then return self.positions end
  return neap.randint(1, size, { self.roll(4) })
end

-- Bad data ends the call, since a graph finds it later. Any other error is part of what the program observes.
local function is_fatal(message)
  return message:find "by zero" or message:find " at position " or message:find "on purpose"
end

local function without_line(message) return (message:gsub("^.-:%d+: ", "")) end

local STEPS = {}

function Block:run(count)
  for _ = 1, count do
    local name = self:pick(self.program.steps)
    local ok, result = pcall(STEPS[name], self)
    if not ok and is_fatal(result) then error(result, 0) end
    if ok and result then self:add(result) end
    table.insert(self.world.log, ok and name or name .. " raised " .. without_line(result))
  end
end

function Block:inner(seed)
  local own = { pool = { unpack(self.pool) }, roll = dice(seed or self.roll(2 ^ 30)), depth = self.depth + 1 }
  return setmetatable(own, { __index = self })
end

-- Runs a few steps, and returns one tensor that they could reach.
function Block:nested(seed)
  local inner = self:inner(seed)
  if inner.depth <= DEEPEST then inner:run(inner.roll(5)) end
  return inner:tensor()
end

function STEPS.elementwise(b) return b:elementwise(b:tensor()) end

function STEPS.chain(b) return b:chain(b:tensor(), b.roll(b.roll(4) == 1 and 40 or 6)) end

function STEPS.cast(b) return b:tensor():cast(b:pick(H.DTYPES)) end

function STEPS.where(b)
  local t = b:tensor()
  if b.roll(4) == 1 then return t:clamp(b:number(), b:number()) end
  return neap.where(t:gt(b:operand(t)), b:operand(t), t)
end

function STEPS.view(b) return b:view(b:tensor()) end

function STEPS.write(b)
  local t = b:tensor()
  t = b.roll(3) == 1 and b:view(t) or t
  local source = b:operand(t)
  if b.roll(3) == 1 then source = b:chain(t, b.roll(3)) end
  t[b:pick(b.program.writes)](t, source)
end

function STEPS.overlap(b)
  local t = b:array()
  local dim, write = b:dim(t), neap[b:pick(b.program.writes)]
  local parts = { t:slice(dim, 1, t:size(dim) - 1), t:slice(dim, 2, t:size(dim)), t, t:transpose(1, -1) }
  local pair = b:pick { { 1, 2 }, { 2, 1 }, { 3, 4 }, { 4, 3 }, { 3, 3 } }
  write(parts[pair[1]], b:chain(parts[pair[2]], b.roll(3) - 1))
end

function STEPS.assign(b)
  local t = b:array()
  local i = (b.roll(9) + b.world.shift) % math.max(#t, 1) + 1
  t[i] = b:operand(t:select(1, i))
end

function STEPS.make(b)
  local t = b:tensor()
  local kind, options = b.roll(5), { dtype = t:dtype() }
  if kind == 1 then return neap.full(t:shape(), b:number(), options) end
  if kind == 2 then return neap.range(1, t:ndim() > 0 and t:size(-1) or 1, options) end
  if kind == 3 then return neap.tensor(b:number(), options) end
  return kind == 4 and t:zeros_like() or t:ones_like()
end

function STEPS.draw(b)
  local t, kind = b:tensor(), b.roll(4)
  if kind == 1 then return neap.randint(0, 5, t:shape()) end
  if kind == 2 then return neap.randperm(b.roll(6)) end
  return (kind == 3 and neap.rand or neap.randn)(t:shape(), { dtype = is_float(t) and t:dtype() or nil })
end

function STEPS.reduce(b) return b:reduce(b:chain(b:array(), b.roll(4) - 1)) end

function STEPS.product(b)
  local x = b:tensor(function(t) return t:ndim() > 0 and t:size(-1) == b.program.cols end)
  local weight, bias = b.world.weight:cast(x:dtype()), b.world.bias:cast(x:dtype())
  local kind = b.roll(4)
  local y = kind == 1 and x:matmul(weight)
    or kind == 2 and x:matmul(x:transpose(-1, -2):slice(-1, 1, math.min(x:size(-2), 70)))
    or nn.linear(x, weight, kind == 3 and bias or nil)
  if b.roll(3) == 1 then b:add(y) end
  if b.roll(4) == 1 then b:nested() end
  if b.roll(4) == 1 then y = y - y:slice(1, -1, -1) end -- needs another block than its own
  return b:chain(y, b.roll(4))
end

function STEPS.along(b)
  local t = b:array()
  local kind, dim = b.roll(7), b:dim(t)
  if kind == 1 then return b:add((t:sort(dim, b.roll(2) == 1))) and select(2, t:sort(dim)) end
  if kind == 2 then return t:roll(b.world.shift + b.roll(3), dim) end
  if kind == 3 then return neap[b:pick { "cat", "stack" }]({ t, b:elementwise(t) }, dim) end
  if kind == 4 then return neap[b:pick { "tril", "triu" }](t, b.world.shift) end
  if kind == 5 then return nn.layer_norm(t) end
  return neap[b:pick(words "argmax argmin cumsum softmax log_softmax flip")](t, dim)
end

function STEPS.index(b)
  local t = b:array()
  local dim = b:dim(t)
  local index, kind = b:index(t:size(dim)), b.roll(4)
  if kind == 1 then return neap.one_hot(index, t:size(dim)) end
  if kind == 2 then return neap.segment_sum(t:slice(1, 1, #index), index, t:size(dim)) end
  if kind == 3 then return nn.cross_entropy(t:transpose(dim, -1):slice(1, 1, #index), index) end
  return t:index_select(dim, index)
end

-- The same steps twice, at times with a write between them.
function STEPS.again(b)
  local seed, size = b.roll(2 ^ 30), #b.pool
  local first = b:nested(seed)
  if b.roll(3) == 1 then STEPS.write(b) end
  local twin = b:inner()
  twin.pool, twin.depth = { unpack(b.pool, 1, size) }, b.depth
  local second = twin:nested(seed)
  if b.roll(3) == 1 then b:add(first) end
  return b.roll(4) == 1 and second or first + second
end

function STEPS.dead(b) b:nested() end

function STEPS.branch(b) return b:nested(b.roll(2 ^ 30) + b.world.branch) end

function STEPS.scope(b) return neap.scope(b.nested, b) end

function STEPS.compile(b) return (b.world.is_eager and b.nested or neap.compile(b.nested))(b) end

function STEPS.grad(b)
  local wrt = { b:tensor(is_float), b:tensor(is_float) }
  local grads, loss = neap.grad(wrt, function()
    return b:chain(wrt[1], b.roll(4)):sum() + b:nested():sum() * b:elementwise(wrt[2], SMOOTH):mean()
  end)
  b:add(loss)
  b:add(grads[2])
  return grads[1]
end

function STEPS.train(b)
  local world = b.world
  local grads, loss = neap.grad({ world.weight, world.bias }, function()
    return b:chain(nn.linear(b.input:cast(world.weight:dtype()), world.weight, world.bias):tanh(), 1):mean()
  end)
  if b.roll(2) == 1 then grads[1]:mul_(b:number()) end
  world.optimizer:step(grads)
  return loss
end

function STEPS.list(b)
  local t = b:array()
  local list = b.roll(2) == 1 and neap.list_from_tensor(t:slice(1, 1, math.min(#t, 3)))
    or neap.list { dtype = t:dtype() }:push(t)
  local version = list:clone()
  list:push(b:elementwise(list[1]):cast(t:dtype()))
  if b.roll(2) == 1 then t:copy_(b:operand(t)) end
  if b.roll(2) == 1 then list[1] = list:pop() end
  return b.roll(3) == 1 and (version + version):stack() or b.roll(2) == 1 and list:stack() or list[1]
end

function STEPS.builder(b)
  local t = b:tensor()
  local builder = neap.concat_builder({ 2, unpack(t:shape()) }, { dtype = t:dtype() })
  for _, row in ipairs { b.roll(2), 2, 1 } do
    builder:update(row, b:chain(t, b.roll(2) - 1):cast(t:dtype()):unsqueeze(1))
    if b.roll(4) == 1 then b:nested() end
  end
  return builder:finish()
end

-- The steps from here on cannot be frozen.

function STEPS.read(b)
  local t, kind = b:tensor(), b.roll(4)
  if kind == 1 then return t:masked_select(t:gt(0)) end
  if kind == 2 then return b:nested(b.roll(2 ^ 30) + (t:gt(0):any() and 1 or 0)) end
  local value = kind == 3 and t:sum():item() or t:reshape({ -1 })[1]
  table.insert(b.world.log, value ~= value and "nan" or tostring(value))
end

function STEPS.accumulate(b)
  local values = b:array():reshape({ -1 }):slice(1, 1, 2):cast "float32"
  local partitions = neap.randint(0, 1, { 2 }):cast "int32"
  b.world.accumulator:add(0, partitions, neap.randint(0, 2, { 2, 2 }), values, values * values)
end

function STEPS.seed(b) neap.seed(b.roll(100) + b.world.shift) end

function STEPS.keep(b) table.insert(b.world.kept, b:elementwise(b:tensor()):keep()) end

function STEPS.push(b) b.world.list:push(b:tensor():cast "float32") end

function STEPS.raise(b)
  if b.world.branch == 1 and b.roll(3) == 1 then error "on purpose" end
end

local FREEZABLE = words [[elementwise chain chain cast where view view write write overlap assign make draw reduce
  reduce product along index again again dead branch scope compile grad train list builder]]
local LIVE = words "read accumulate seed keep keep push raise"

-- Each program takes only some kinds of step, so that rare ones meet often.
local function describe(seed, few_ops)
  local roll = dice(seed)
  local program = { seed = seed, freezes = roll(3) == 1, steps = { "elementwise" }, length = roll(14) }
  local is_large = not few_ops and roll(6) == 1
  program.rows = pick(roll, is_large and { 64, 67, 130 } or { 1, 2, 3, 4, 5, 17 })
  program.cols = pick(roll, is_large and { 64, 65, 70 } or { program.rows, program.rows, 2, 3, 9, 33 })
  program.least_size = math.min(program.rows, program.cols)
  program.dtype = roll(2) == 1 and pick(roll, H.DTYPES) or "float32"
  program.writes = words "copy_ add_ sub_ mul_ div_ add_ copy_"
  program.in_grad = not program.freezes and roll(8) == 1
  for _, kinds in ipairs { FREEZABLE, program.freezes and {} or LIVE, is_large and { "product", "reduce" } or {} } do
    for _, name in ipairs(kinds) do
      if roll(5) <= 2 or #kinds == 2 then table.insert(program.steps, name) end
    end
  end
  if few_ops then
    program.dtype, program.length, program.in_grad, program.is_plain = "float32", 4, false, true
    program.ops, program.writes = { unary = { "neg" }, binary = { "add" } }, { "add_" }
    program.steps = words "elementwise elementwise view write overlap"
  end
  return program
end

local function random_tensor(roll, program, shape, is_dense)
  local dtype = (program.is_plain or roll(5) > 1) and program.dtype or pick(roll, H.DTYPES)
  local layout, stored = (is_dense or #shape < 2) and 1 or roll(6), { unpack(shape) }
  if layout == 2 then stored[1], stored[#shape] = stored[#shape], stored[1] end
  if layout == 3 then stored[#shape] = 2 * stored[#shape] end
  local t = dtype:find "float" and neap.randn(stored, { dtype = dtype })
    or neap.randint(dtype == "uint8" and 0 or -4, 5, stored):cast(dtype)
  return layout == 2 and t:transpose(1, -1) or layout == 3 and t:slice(-1, 2, -1, 2) or t
end

-- All that a program's function captures. Each way of running it has a world of its own.
local function new_world(program)
  neap.seed(program.seed)
  local roll, rows, cols = dice(program.seed + 1), program.rows, program.cols
  local options = { dtype = program.dtype:find "float" and program.dtype or "float32" }
  local world = { weight = neap.randn({ cols, cols }, options), bias = neap.randn({ cols }, options), kept = {} }
  world.captured = { world.weight, world.bias }
  for _, shape in ipairs { { rows, 1 }, {}, { rows, cols }, { 2, rows, cols }, { rows, cols } } do
    if roll(3) > 1 then table.insert(world.captured, random_tensor(roll, program, shape)) end
  end
  -- grad refuses to write to what has ever had a view, and a plan would not see that change.
  for _, t in ipairs(program.freezes and world.captured or {}) do
    t:detach()
  end
  local params = { world.weight, world.bias }
  world.optimizer = roll(2) == 1 and neap.optim.Adam(params) or neap.optim.SGD(params, { lr = 0.1, momentum = 0.9 })
  world.accumulator, world.list = neap.accumulator {}, neap.list {}
  function world.fn(x, rest)
    local pool = { unpack(world.captured) }
    pool[#pool + 1], pool[#pool + 2] = rest.y, x
    local block = setmetatable({ program = program, world = world, pool = pool, depth = 0 }, Block)
    block.roll, block.input, block.positions = dice(program.seed + 2), x, rest.positions
    block:run(program.length)
    local more = {}
    for i = 1, block.roll(block.roll(4) == 1 and 12 or 3) - 1 do
      more[i] = block:tensor()
    end
    return pool[#pool], more
  end
  return world
end

-- Sets the upvalues of a call, and gives its arguments. A plan is not meant to follow most changes.
local function prepare_call(program, world, call)
  local varies = not program.freezes and not program.is_plain
  local roll, fixed = dice(program.seed * CALLS + call), dice(program.seed + 3)
  local changing = varies and roll or fixed
  world.numbers = { pick(changing, NUMBERS), changing(5), changing(64) / 16 + 0.01 }
  world.branch, world.shift, world.log = changing(3) == 1 and 1 or 0, changing(2), {}
  world.optimizer.lr = roll(4) / 64
  local shape = { program.rows + (varies and roll(12) == 1 and 1 or 0), program.cols }
  local x = random_tensor(fixed, program, shape, program.freezes)
  local y = random_tensor(fixed, program, pick(fixed, { shape, shape, { program.cols } }), program.freezes)
  if varies then y = pick(roll, { y, y, y, y, x, x:select(1, 1), x:transpose(1, 2), world.weight, world.last or y }) end
  local positions = neap.randint(1, program.least_size, { math.min(program.least_size, 3) })
  if roll(8) == 1 then positions[1] = pick(roll, { 0, -1, 10 ^ 6 }) end
  return x, { y = y, positions = positions }
end

-- A list encodes the bytes of any dtype.
local function bytes_of(t) return neap.list { dtype = t:dtype() }:push(t):encode() end

local function same_bits(a, b)
  if bytes_of(a) == bytes_of(b) then return true end
  if not is_float(a) or not is_float(b) or bytes_of(a:isnan()) ~= bytes_of(b:isnan()) then return false end
  return bytes_of(neap.where(a:isnan(), 0, a)) == bytes_of(neap.where(b:isnan(), 0, b))
end

local function expect(holds, what)
  if not holds then error(what, 0) end
end

local function compare_tensors(what, expected, actual)
  for i, t in ipairs(expected) do
    expect(actual[i] and same_bits(t, actual[i]), ("%s %d differs"):format(what, i))
  end
end

local function flatten(first, more) return { first, unpack(more) } end

local function under_grad(fn, world, x, rest)
  local results
  local grads = neap.grad({ world.weight, world.bias }, function()
    results = flatten(fn(x, rest))
    return results[1]:sum() + world.bias:sum()
  end)
  return grads[1], { grads[2], unpack(results) }
end

-- Makes one call, and returns all that it did.
local function observe(program, world, call, fn)
  neap.seed(program.seed + call)
  local x, rest = prepare_call(program, world, call)
  local ok, first, more
  if program.in_grad then
    ok, first, more = pcall(under_grad, fn, world, x, rest)
  else
    ok, first, more = pcall(fn, x, rest)
  end
  world.last = ok and first or nil
  return {
    world = world,
    failure = not ok and without_line(first) or nil,
    results = ok and flatten(first, more) or {},
    inputs = { x, rest.y, rest.positions },
    next_draw = { neap.rand { 2 } },
  }
end

-- After bad data, a graph's Lua has gone further than the eager one's, so their worlds part.
local function compare(expected, actual, is_frozen)
  local want, got = expected.world, actual.world
  local failure = expected.failure
  -- A plan, or the call that caused a break, puts its own name in front.
  local failed_alike = actual.failure == failure or failure and (actual.failure or ""):find(failure, 1, true)
  expect(failed_alike, ("raised %s, expected %s"):format(actual.failure, failure))
  compare_tensors("result", expected.results, actual.results)
  compare_tensors("captured tensor", want.captured, got.captured)
  compare_tensors("kept tensor", want.kept, got.kept)
  if is_frozen and failure then return false end
  compare_tensors("input", expected.inputs, actual.inputs)
  compare_tensors("the next draw", expected.next_draw, actual.next_draw)
  for i, t in want.list:items() do
    expect(same_bits(t, got.list[i]), "the list differs")
  end
  if failure and not failure:find "on purpose" then return false end
  expect(is_frozen or table.concat(want.log, "\n") == table.concat(got.log, "\n"), "the steps differ")
  if want.accumulator:num_updates() + got.accumulator:num_updates() > 0 then
    local a, b = want.accumulator:serialize(), got.accumulator:serialize()
    compare_tensors("sum", { a.feature_ids, a.gradients, a.hessians }, { b.feature_ids, b.gradients, b.hessians })
  end
  return true
end

-- The three ways to run a plan, in turn.
local function run_frozen(plan, way, expected, x, rest)
  if way == 0 or way == 1 and expected.failure then return plan(x, rest) end
  if way == 1 then
    local outputs = {}
    for i, t in ipairs(expected.results) do
      outputs[i] = t:ndim() == 2 and i % 2 == 0 and t:transpose(1, 2):ones_like():transpose(1, 2) or t:ones_like()
    end
    plan:run({ x, rest.positions, rest.y }, outputs)
    return outputs[1], { unpack(outputs, 2) }
  end
  local job = plan:start(x, rest)
  repeat
  until job:step(0)
  return job:result()
end

local function check(program, on_plan)
  local eager, compiled, frozen = new_world(program), new_world(program), program.freezes and new_world(program)
  eager.is_eager = true
  local f = neap.compile(compiled.fn)
  local plan = frozen and neap.freeze(frozen.fn, prepare_call(program, frozen, 1))
  for call = 1, CALLS do
    local expected = observe(program, eager, call, eager.fn)
    program.place, program.log = ("call %d, compiled"):format(call), eager.log
    local goes_on = compare(expected, observe(program, compiled, call, f))
    if plan then
      local way = (program.seed + call) % 3
      program.place = ("call %d, frozen, way %d"):format(call, way)
      local function run(...) return run_frozen(plan, way, expected, ...) end
      goes_on = compare(expected, observe(program, frozen, call, run), true) and goes_on
    end
    if not goes_on then break end
  end
  if on_plan and f:stats().compiles > 0 then on_plan(f) end
end

local programs = {}

-- Raises if the program of a seed differs between the ways of running it. `options.few_ops` keeps to a handful of
-- float32 kernels, and `options.on_plan` is given the compiled function afterwards.
function programs.check(seed, options)
  local program = describe(seed, options.few_ops)
  local ok, message = pcall(check, program, options.on_plan)
  if ok then return end
  error(("program %d, %s: %s\n  %s"):format(seed, program.place, message, table.concat(program.log or {}, "\n  ")), 0)
end

return programs
