-- What the specs share: comparisons, seeded generators, and a plain Lua model of a tensor.
local assert = require "luassert"
local neap = require "neap"

local H = {}

H.FLOATS = { "float16", "bfloat16", "float32", "float64" }
H.INTEGERS = { "uint8", "int8", "int16", "int32", "int64" }
H.DTYPES = { "bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64" }
H.TOLERANCE = { float16 = 2e-3, bfloat16 = 1.6e-2, float32 = 2e-6, float64 = 1e-13 }
H.BUILD = os.getenv "NEAP_BUILD" or "build"

-- The command that runs Lua as these specs are being run: the executable, or an interpreter that loads the module.
H.HOST = os.getenv "NEAP_TEST_HOST" or H.BUILD .. "/bin/neap"
H.IS_LUAJIT = _VERSION == "Lua 5.1"

local unpack = rawget(table, "unpack") or rawget(_G, "unpack")
H.unpack = unpack

-- The int64 with these digits: cdata in LuaJIT, and an integer in Lua 5.4.
function H.int64(digits) return H.IS_LUAJIT and load("return " .. digits .. "LL")() or tonumber(digits) end

H.HIGHEST_INT64 = H.int64 "9223372036854775807"
H.LOWEST_INT64 = -H.HIGHEST_INT64 - 1
-- False where the FFI was withheld from neap.
H.HAS_INT64 = pcall(neap.tensor, H.HIGHEST_INT64)

-- Fails unless the value is exactly that int64, as this Lua holds a large one.
function H.same_int64(digits, value) assert.equal(digits .. (H.IS_LUAJIT and "LL" or ""), tostring(value)) end

-- The position of the last item, past any nil.
function H.last_position(list)
  local last = 0
  for key in pairs(list) do
    if type(key) == "number" and key > last then last = key end
  end
  return last
end

-- The same specs test each device: with NEAP_TEST_DEVICE, whatever they make is on that one unless they say otherwise.
H.DEVICE = os.getenv "NEAP_TEST_DEVICE" or "cpu"
if H.DEVICE ~= "cpu" then require "spec.support.default_device"(H.DEVICE, unpack) end

function H.tensor(data, dtype) return neap.tensor(data, { dtype = dtype }) end

function H.seed(n)
  math.randomseed(n)
  neap.seed(n)
end

function H.pick(choices) return choices[math.random(#choices)] end

-- The elements in row-major order, read one by one so that no kernel is involved. Booleans are 0 and 1.
function H.values(t)
  local flat = {}
  local function collect(v)
    if type(v) ~= "table" then
      flat[#flat + 1] = v == true and 1 or v or 0
      return
    end
    for i = 1, #v do
      collect(v[i])
    end
  end
  collect(t:totable())
  return flat
end

-- `expected` is a tensor, or the elements in row-major order.
function H.close(expected, actual, tolerance, context)
  if neap.is_tensor(expected) then
    assert.same(expected:shape(), actual:shape(), context)
    expected = H.values(expected)
  end
  local got = H.values(actual)
  tolerance = tolerance or H.TOLERANCE[actual:dtype()] or 0
  assert.equal(#expected, #got, context)
  for i, want in ipairs(expected) do
    local ok = got[i] == want or want ~= want and got[i] ~= got[i]
    if not (ok or math.abs(want) < math.huge and math.abs(got[i] - want) <= tolerance * (1 + math.abs(want))) then
      error(("%s: element %d is %s, expected %s"):format(context or "", i, tostring(got[i]), tostring(want)), 2)
    end
  end
end

-- Asserts that `fn` raises a string that holds each of the texts, and returns it.
function H.raises(fn, ...)
  local ok, message = pcall(function()
    fn()
    neap.synchronize() -- where a GPU reports bad data
  end)
  assert.is_false(ok, "did not raise")
  assert.is_string(message)
  for _, text in ipairs { ... } do
    assert.truthy(message:find(text, 1, true), ("%q lacks %q"):format(message, text))
  end
  return message
end

function H.numel(shape)
  local count = 1
  for _, size in ipairs(shape) do
    count = count * size
  end
  return count
end

-- Sizes lie around the widths of vectors, tiles and buffers.
function H.shape(least_rank, most_elements)
  while true do
    local shape = {}
    for d = 1, math.random(least_rank, 4) do
      shape[d] = H.pick { 1, 1, 2, 3, 4, 5, 8, 9, 16, 17, 33, 70, 130, 1100 }
    end
    if H.numel(shape) <= most_elements then return shape end
  end
end

-- Random values in a random layout: contiguous, transposed, sliced or expanded.
function H.random(shape, dtype)
  local stored, dim, other = { unpack(shape) }, math.random(math.max(#shape, 1)), math.random(math.max(#shape, 1))
  local layout = #shape > 0 and H.pick { "contiguous", "contiguous", "transposed", "sliced", "expanded" }
  if layout == "transposed" then
    stored[dim], stored[other] = stored[other], stored[dim]
  end
  if layout == "sliced" then stored[dim] = 2 * shape[dim] + 1 end
  if layout == "expanded" then stored[dim] = 1 end
  local t = dtype:find "float" and neap.randn(stored, { dtype = dtype })
    or neap.randint((dtype == "bool" or dtype == "uint8") and 0 or -9, dtype == "bool" and 1 or 9, stored):cast(dtype)
  if layout == "transposed" then return t:transpose(dim, other) end
  if layout == "sliced" then return t:slice(dim, 2, -1, 2) end
  return layout == "expanded" and t:expand(shape) or t
end

-- Calls `visit(position)` for each position of a shape in row-major order, and returns the results.
function H.each(shape, visit)
  local results, position = {}, {}
  local function descend(dim)
    if dim > #shape then
      results[#results + 1] = visit(position)
      return
    end
    for i = 1, shape[dim] do
      position[dim] = i
      descend(dim + 1)
    end
  end
  descend(1)
  return results
end

-- A function from a position to the element there. It broadcasts, and can replace one coordinate.
function H.reader(t)
  local shape, flat = t:shape(), H.values(t)
  return function(position, dim, instead)
    local offset = 0
    for d, size in ipairs(shape) do
      local i = d == dim and instead or position[#position - #shape + d]
      offset = offset * size + (size == 1 and 0 or i - 1)
    end
    return flat[offset + 1]
  end
end

-- Checks the result of `call` and its gradients against those of `reference`, which gets the inputs as float64 on
-- the CPU. Errors are relative to the largest element, since each is a sum of many terms. Compiling changes no bit.
function H.same_layer(inputs, call, reference, context)
  local exact, weights = {}, nil
  for i, t in ipairs(inputs) do
    exact[i] = t:to("cpu"):cast "float64" + 0
  end
  local function results(fn, args)
    local grads, _, result = neap.grad(args, function()
      local y = fn(unpack(args))
      weights = weights or neap.randn(y:shape()):cast(y:dtype())
      return (y * weights:to(y:device())):sum(), y
    end)
    return { result, unpack(grads) }
  end
  local got, compiled = results(call, inputs), neap.compile(results)(call, inputs)
  for i, want in ipairs(results(reference, exact)) do
    local what = ("%s, result %d"):format(context, i)
    assert.same({ want:shape(), inputs[math.max(i - 1, 1)]:dtype() }, { got[i]:shape(), got[i]:dtype() }, what)
    local largest = want:numel() > 0 and want:abs():max():item() or 0
    local atol = 4 * H.TOLERANCE[inputs[1]:dtype()] * (1 + largest)
    assert.is_true(neap.allclose(got[i]:to("cpu"):cast "float64", want, { rtol = 0, atol = atol }), what)
    assert.is_true(neap.equal(got[i], compiled[i]), what .. ", compiled")
  end
end

-- How many random cases to try: the emulator is far slower than the CPU.
function H.rounds(count) return H.DEVICE == "cpu" and count or math.ceil(count / 8) end

-- The float dtypes to try in a layer. The emulator compiles a program for each, so a GPU gets only two.
function H.layer_floats(half) return H.DEVICE == "cpu" and H.FLOATS or { half, "float32" } end

function H.quote(text) return "'" .. text:gsub("'", [['\'']]) .. "'" end

-- Returns what a command printed on both streams, and its exit code.
function H.shell(command)
  local pipe = io.popen("(" .. command .. ') 2>&1; echo "|$?"')
  local output, code = pipe:read("*a"):match "^(.*)|(%d+)\n$"
  pipe:close()
  return output, tonumber(code)
end

-- Takes the results of `shell`, and returns the output.
function H.succeeds(output, code)
  assert.equal(0, code, output)
  return output
end

-- The command that runs code in a new host, with the module in the global `neap`.
function H.command(code) return H.HOST .. " -e \"neap = require 'neap'\" -e " .. H.quote(code) end

function H.run(code) return H.shell(H.command(code)) end

function H.read_file(path)
  local file = io.open(path, "rb")
  local text = file:read "*a"
  file:close()
  return text
end

function H.write_file(path, content)
  local file = assert(io.open(path, "wb"))
  file:write(content)
  file:close()
  return path
end

-- The caller removes it.
function H.new_folder() return H.succeeds(H.shell "mktemp -d"):match "[^\n]+" end

-- A file that is removed when the test ends. Pass busted's `finally`.
function H.temporary_file(content, finally)
  local path = H.write_file(os.tmpname(), content)
  finally(function() os.execute("rm -f " .. path .. " " .. path .. ".*") end)
  return path
end

-- Runs `fn` as the finalizer of an object that is garbage from now on.
function H.on_collection(fn)
  if H.IS_LUAJIT then
    getmetatable(rawget(_G, "newproxy")(true)).__gc = fn
  else
    setmetatable({}, { __gc = fn })
  end
end

-- Makes every allocation run a whole cycle of the collector, until the test ends. Pass busted's `finally`.
function H.collect_constantly(finally)
  if H.IS_LUAJIT then
    local pause, multiplier = collectgarbage("setpause", 0), collectgarbage("setstepmul", 0)
    finally(function()
      collectgarbage("setpause", pause)
      collectgarbage("setstepmul", multiplier)
    end)
  else
    local mode = collectgarbage("incremental", 1, 100, 40)
    finally(function()
      collectgarbage("incremental", 200, 100, 13) -- the defaults, which cannot all be read
      collectgarbage(mode)
    end)
  end
  collectgarbage()
end

return H
