local H = require "spec.support.helpers"
local neap = require "neap"

local ONE_THREAD = { grid = 1, block = 1 }

local function kernel(parameters, body)
  local source = ('extern "C" __global__ void k(%s) {\n%s\n}'):format(parameters, body)
  return neap.cuda.kernel { name = "k", source = source }
end

describe("a user's kernel", function()
  it("takes nothing but a name for its name", function()
    for _, name in ipairs { "", "1k", 'k)>::value; }\n#include "/etc/passwd"', "a b", ("k"):rep(201) } do
      H.raises(function() neap.cuda.kernel { source = "", name = name } end, "kernel: ", "is not a C identifier")
    end
    H.raises(function() neap.cuda.kernel { name = "k" } end, "kernel: 'source' must be a string")
    H.raises(function() neap.cuda.kernel { name = "k", source = "a\0b" } end, "no zero byte")
    H.raises(function() neap.cuda.kernel { name = "k", source = (" "):rep(2 ^ 24 + 1) } end, "the limit is 16777216")
  end)
end)

describe("a user's kernel #cuda", function()
  it("is compiled at its first launch, and runs in order with other ops", function()
    local function programs() return neap.cuda.stats().compiled + neap.cuda.stats().cache_hits end
    local x, y, before = neap.range(1, 1000), neap.ones { 1000 }, programs()
    local axpy = kernel(
      "float a, const float *__restrict__ x, float *y, int n",
      "int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) y[i] += a * x[i];"
    )
    assert.equal(before, programs())
    axpy:launch({ grid = 4, block = 256 }, 2, x, y, 1000)
    axpy:launch({ grid = 0, block = 256 }, 2, x, y, 1000)
    axpy:launch({ grid = { 8 }, block = { 128, 1 } }, 0.5, x, y, 1000)
    axpy:free()
    assert.equal(before + 1, programs())
    H.close(x * 2.5 + 1, y)
  end)

  it("has at most 64 parameters", function()
    local wide = kernel(("int, "):rep(64) .. "int", "")
    local numbers = H.each({ 65 }, function() return 0 end)
    H.raises(function() wide:launch(ONE_THREAD, unpack(numbers)) end, "got 65 arguments, but the limit is 64")
    H.raises(function() wide:launch(ONE_THREAD) end, "at most 64 parameters")
  end)

  it("gets each number as its parameter's type", function()
    local out = neap.zeros({ 5 }, { dtype = "int64" })
    local store = kernel(
      "long long *out, signed char a, unsigned b, long long c, double d, bool e",
      "out[0] = a; out[1] = b; out[2] = c - (1LL << 62); out[3] = d * 4; out[4] = e;"
    )
    store:launch(ONE_THREAD, out, -128, 2 ^ 32 - 1, 4611686018427387905LL, 0.25, true)
    H.close({ -128, 2 ^ 32 - 1, 1, 1, 1 }, out)
    H.raises(function() store:launch(ONE_THREAD, out, 128, 0, 0, 0, true) end, "argument 2 of 'k'", "int8", "128")
    H.raises(function() store:launch(ONE_THREAD, out, 0, -1, 0, 0, true) end, "argument 3 of 'k'", "uint32", "-1")
    H.raises(function() store:launch(ONE_THREAD, out, 0, 0, 0.5, 0, true) end, "argument 4 of 'k'", "0.5")
  end)

  it("has grids of three dimensions, and shared memory past 48 KB", function()
    local out = neap.zeros({ 2, 3, 8 }, { dtype = "int32" })
    local reverse = kernel(
      "int *out",
      [[
      extern __shared__ int far[];
      int own = threadIdx.y * 4 + threadIdx.x;
      far[14000 + own] = own;
      __syncthreads();
      out[(blockIdx.z * 3 + blockIdx.y) * 8 + own] = far[14007 - own];]]
    )
    reverse:launch({ grid = { 1, 3, 2 }, block = { 4, 2 }, shared = 60000 }, out)
    H.close(neap.range(7, 0, -1):expand { 2, 3, 8 }, out)
  end)

  it("has static and dynamic shared memory that together pass 48 KB", function()
    local out, both =
      neap.zeros { 1 }, kernel(
        "float *out, int last",
        [[
      __shared__ volatile float near[4096];
      extern __shared__ float far[];
      near[last % 4096] = 1;
      far[last] = last;
      *out = near[last % 4096] + far[last];]]
      )
    for _, count in ipairs { 16, 10240, 64, 10240 } do
      both:launch({ grid = 1, block = 1, shared = 4 * count }, out, count - 1)
      H.close({ count }, out)
    end
  end)

  it("has INFINITY and NAN from math.h", function()
    local out, source =
      neap.zeros { 3 }, [[
      #include <math.h>
      constexpr float LOWEST = -INFINITY;
      extern "C" __global__ void k(float *x) { x[0] = INFINITY; x[1] = LOWEST; x[2] = NAN; }]]
    neap.cuda.kernel { name = "k", source = source }:launch(ONE_THREAD, out)
    assert.same({ math.huge, -math.huge, true }, { out[1], out[2], out[3] ~= out[3] })
  end)

  it("raises with the compiler's log, at the user's line", function()
    H.raises(
      function() kernel("", "int unused;\nmisspelt();"):launch(ONE_THREAD) end,
      "NVRTC could not compile",
      "misspelt"
    )
    assert.matches("\nk[(:]3[):]", H.raises(function() kernel("", "\nmisspelt();"):launch(ONE_THREAD) end))
    local plain = "__global__ void k() {}"
    H.raises(
      function() neap.cuda.kernel { name = "k", source = plain }:launch(ONE_THREAD) end,
      'must be declared extern "C"'
    )
    H.raises(
      function() neap.cuda.kernel { name = "other", source = plain }:launch(ONE_THREAD) end,
      "the name given",
      "other"
    )
  end)

  it("compiles from a file with a byte-order mark, CRLF, a percent sign and no last newline", function()
    local t = neap.zeros { 1 }
    local source = "\239\187\191#define T 7 %s\r\n"
      .. 'extern "C" __global__ void k(float *x) {\r\nconst int s = 4;\r\n*x = T; } // end'
    neap.cuda.kernel { name = "k", source = source }:launch(ONE_THREAD, t)
    H.close({ 3 }, t)
  end)

  it("refuses arguments that do not suit it", function()
    local t, add = neap.ones { 2, 2 }, kernel("float *x, float y", "*x += y;")
    for text, args in pairs {
      ["takes 2 arguments, got 1"] = { ONE_THREAD, t },
      ["is a pointer, and needs a tensor, got 1"] = { ONE_THREAD, 1, 1 },
      ["got a tensor"] = { ONE_THREAD, t, t },
      ["must be a tensor or a number, got 'x'"] = { ONE_THREAD, t, "x" },
      ["points to float32, but the tensor is int32"] = { ONE_THREAD, t:cast "int32", 1 },
      ["needs a tensor on cuda"] = { ONE_THREAD, t:to "cpu", 1 },
      ["needs a contiguous tensor"] = { ONE_THREAD, t:transpose(1, 2), 1 },
      ["'block' must be a whole number"] = { { grid = 1 }, t, 1 },
      ["must have 1 to 1024 threads"] = { { grid = 1, block = { 64, 32 } }, t, 1 },
      ["the grid {-1, 1, 1}"] = { { grid = -1, block = 1 }, t, 1 },
      ["cannot give a block 10000000 bytes"] = { { grid = 1, block = 1, shared = 1e7 }, t, 1 },
    } do
      H.raises(function() add:launch(unpack(args)) end, "launch: ", text)
    end
    H.close({ 1, 1, 1, 1 }, t)
  end)

  it("has a gradient only through a custom op, and its writes are noticed", function()
    local x, square = neap.tensor { 3 }, kernel("const float *x, float *y", "*y = *x * *x;")
    local function forward(t)
      local y = t:zeros_like()
      square:launch(ONE_THREAD, t, y)
      return y
    end
    H.raises(function() neap.grad(x, forward, x) end, "is being differentiated")
    local op = neap.custom_op { forward = forward, backward = function(grad, _, t) return 2 * grad * t end }
    H.close({ 6 }, (neap.grad(x, op, x)))
    H.raises(function()
      neap.grad(x, function()
        local factor = neap.tensor { 2 }
        local product = x * factor
        square:launch(ONE_THREAD, factor, factor)
        return product
      end)
    end, "changed in place")
  end)
end)
