-- What only a new process shows: how CUDA is found, and the cache of kernels on disk.
local H = require "spec.support.helpers"

local WORK = [[
  local t = neap.ones({ 3 }, { device = "cuda" })
  local copy, stats = t:clone():totable(), neap.cuda.stats()
  print(copy[3], stats.compiled, stats.cache_hits)]]
local COLD, WARM = "1\t1\t0\n", "1\t0\t1\n"

local function command(settings, code) return ("%s %s/bin/neap -e %s"):format(settings, H.BUILD, H.quote(code)) end

local function run(settings, code) return (H.shell(command(settings, code))) end

local folder
local function with_folder()
  before_each(function() folder = H.new_folder() end)
  after_each(function() H.shell("rm -rf " .. folder) end)
end

describe("CUDA #cuda", function()
  with_folder()

  it("is not opened until it is needed, and cuBLAS not until a product", function()
    local code = [[
      local function opened()
        local maps = io.open("/proc/self/maps"):read "*a"
        print(maps:find "libcuda" ~= nil, maps:find "libnvrtc" ~= nil, maps:find "libcublas" ~= nil)
      end
      neap.synchronize() neap.memory "cuda" neap.trim_memory() neap.cuda.stats() neap.ones({ 2 }):readback():result()
      opened()
      local t = neap.ones({ 2, 2 }, { device = "cuda" })
      opened()
      t:matmul(t)
      opened()]]
    assert.equal("false\tfalse\tfalse\ntrue\ttrue\tfalse\ntrue\ttrue\ttrue\n", run("", code))
  end)

  it("gives the reason when it is missing, and the CPU goes on #emulator", function()
    local code = [[
      local ok, reason = neap.cuda.available()
      for _, call in ipairs {
        function() neap.ones({ 0 }):to "cuda" end,
        function() neap.list { device = "cuda" } end,
        neap.cuda.name,
      } do
        assert(select(2, pcall(call)):find(reason, 1, true))
      end
      print(ok, neap.ones({ 2 }):sum():item(), reason)]]
    -- The loader stops at a file of the right name that is no library.
    local function broken(...)
      local own = ("%s/%s"):format(folder, (...))
      H.shell(("mkdir %s && cd %s && touch %s"):format(own, own, table.concat({ ... }, " ")))
      return ("LD_LIBRARY_PATH=%s:$LD_LIBRARY_PATH"):format(own)
    end
    for settings, reason in pairs {
      [broken "libcuda.so.1"] = "there is no NVIDIA driver",
      [broken("libnvrtc.so.12", "libnvrtc.so.13")] = "NVRTC was not found",
      ["NEAP_EMULATOR_NO_DEVICE=1"] = "CUDA_ERROR_NO_DEVICE",
      ["NEAP_EMULATOR_DRIVER=11080"] = "is for CUDA 11.8, but neap needs 12",
      ["NEAP_EMULATOR_CAPABILITY=35"] = "the GPU is an sm_35",
    } do
      assert.matches("^false\t2\t.*" .. reason, run(settings, code))
    end
    local product = 'local t = neap.ones({ 2 }, { device = "cuda" }) print(pcall(t.matmul, t, t)) print(t[1])'
    assert.matches(
      "^false\t.*matmul: cuBLAS was not found.*\n1\n$",
      run(broken("libcublas.so.12", "libcublas.so.13"), product)
    )
  end)

  it("gives PTX to a GPU that is newer than NVRTC, and caches it apart #emulator", function()
    assert.equal(COLD, run("XDG_CACHE_HOME=" .. folder, WORK))
    assert.equal(COLD, run("NEAP_EMULATOR_CAPABILITY=130 XDG_CACHE_HOME=" .. folder, WORK))
    assert.equal(WARM, run("NEAP_EMULATOR_CAPABILITY=130 XDG_CACHE_HOME=" .. folder, WORK))
  end)

  it("frees dead and cached tensors before it is out of memory, and goes on after #emulator", function()
    local code = [[
      collectgarbage "stop"
      local kept = neap.ones({ 3 }, { device = "cuda" })
      for i = 1, 30 do neap.concat_builder({ 1, 1e6 + i * 5e4 }, { device = "cuda" }) end
      print(pcall(neap.zeros, { 1e7 }, { device = "cuda" }))
      print(kept:sum():item())]]
    assert.matches(
      "^false\t.*out of memory on cuda: 40000000 bytes requested, 12 live.*\n3\n$",
      run("NEAP_EMULATOR_MEMORY=30000000", code)
    )
  end)

  it("says so when a user's kernel has crashed it, and the CPU goes on", function()
    local code = [[
      local t = neap.ones({ 1 }, { device = "cuda" })
      local source = 'extern "C" __global__ void k(float *x, long long far) { x[far] = 1; }'
      neap.cuda.kernel { name = "k", source = source }:launch({ grid = 1, block = 1 }, t, 2 ^ 40)
      print(pcall(neap.synchronize))
      local ok, reason = neap.cuda.available()
      assert(not ok and reason:find "CUDA_ERROR_ILLEGAL_ADDRESS.*cannot use the GPU again")
      for _, call in ipairs {
        function() neap.zeros({ 1e6 }, { device = "cuda" }) end,
        function() t:expand({ 1e6 }):clone() end,
      } do
        assert(select(2, pcall(call)):find(reason, 1, true))
      end
      print((pcall(t.item, t)), neap.ones({ 2 }):sum():item())]]
    local output, status = H.shell(command("", code))
    assert.matches("false\t.*cannot use the GPU again\nfalse\t2\n$", output)
    assert.equal(0, status)
  end)
end)

describe("the kernel cache #cuda", function()
  with_folder()

  local function work() return run("XDG_CACHE_HOME=" .. folder, WORK) end
  local function entries() return (H.shell(("cd %s/neap && ls"):format(folder))) end

  it("is filled by eight processes at once, and spares the next any compiling", function()
    local output =
      H.shell(("for i in 1 2 3 4 5 6 7 8; do %s & done; wait"):format(command("XDG_CACHE_HOME=" .. folder, WORK)))
    assert.equal("", (output:gsub(COLD, ""):gsub(WARM, "")))
    assert.equal(8 * #COLD, #output)
    assert.matches("^kernel%-%x+\n$", entries())
    assert.equal(WARM, work())
  end)

  it("replaces an entry that is cut short, altered or empty", function()
    assert.equal(COLD, work())
    local path = folder .. "/neap/" .. entries():match "%S+"
    local good = H.read_file(path)
    local altered = good:sub(1, -7) .. string.char(255 - good:byte(-6)) .. good:sub(-5)
    for _, bytes in ipairs { good:sub(1, -2), altered, "" } do
      local file = io.open(path, "wb")
      file:write(bytes)
      file:close()
      assert.same({ COLD, WARM }, { work(), work() })
    end
  end)

  it("is done without if its folder cannot be written, and is under HOME by default", function()
    assert.equal(COLD, run("XDG_CACHE_HOME=/dev/null/cache", WORK))
    assert.equal(COLD, run("XDG_CACHE_HOME= HOME=" .. folder, WORK))
    assert.equal(WARM, run("XDG_CACHE_HOME=" .. folder .. "/.cache", WORK))
  end)

  it("drops the entries used longest ago when it is full, and nothing else", function()
    H.shell(
      ("mkdir %s/neap && cd %s/neap && truncate -s 100M kernel-new kernel-old mine"):format(folder, folder)
        .. " && touch -d yesterday kernel-new && touch -d 2001-01-01 kernel-old mine"
    )
    assert.equal(COLD, work())
    assert.matches("^kernel%-%x+\nkernel%-new\nmine\n$", entries())
  end)
end)
