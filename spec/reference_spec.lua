local H = require "spec.support.helpers"
local neap = require "neap"

local LUA_PATH = "scripts/?.lua;scripts/?/init.lua"

local function run_with_reference(arguments)
  return H.shell(("LUA_PATH='%s' %s/bin/neap %s"):format(LUA_PATH, H.BUILD, arguments))
end

describe("the reference #cpu #program", function()
  local reference

  setup(function()
    local path = package.path
    package.path = LUA_PATH
    reference = require "reference"
    package.path = path
  end)

  local function names_of(owner)
    local names = {}
    for _, entry in ipairs(reference.members(owner)) do
      assert.is_nil(names[entry.name], entry.path)
      names[entry.name] = true
    end
    return names
  end

  it("has exactly the names of the module", function()
    local function compare(path, group)
      local documented = names_of(path)
      for name, value in pairs(group) do
        assert.is_true(documented[name], ("scripts/reference/ lacks %s.%s"):format(path, name))
        documented[name] = nil
        if type(value) == "table" and not getmetatable(value) then compare(path .. "." .. name, value) end
      end
      assert.same({}, documented)
    end
    compare("neap", neap)
    compare("dist", require "neap.dist")
    compare("pointer", require "neap.pointer")
    if package.preload["neap.thread"] then compare("thread", require "neap.thread") end
  end)

  it("has exactly the methods of each class", function()
    local t, opt = neap.ones { 1 }, neap.optim.SGD(neap.ones { 1 })
    local plan = neap.freeze(neap.relu, t)
    local objects = {
      Tensor = t,
      List = neap.list(),
      ConcatBuilder = neap.concat_builder { 1 },
      Accumulator = neap.accumulator(),
      Forest = neap.boost.decode(require("spec.support.models").text()),
      Readback = t:readback(),
      Kernel = neap.cuda.kernel { name = "f", source = 'extern "C" __global__ void f() {}' },
      Module = neap.nn.Module(),
      Optimizer = opt,
      Schedule = neap.optim.lr_scheduler.StepLR(opt, 1),
      Compiled = neap.compile(neap.relu),
      Plan = plan,
      Job = plan:start(t),
      Progress = neap.progress(1),
    }
    local PRIVATE = { Progress = "line" }
    for class, object in pairs(objects) do
      -- An __index function has its table of methods as an upvalue.
      local index = debug.getmetatable(object).__index
      local methods, found = type(index) == "table" and index or {}, {}
      for i = 1, type(index) == "function" and debug.getinfo(index, "u").nups or 0 do
        local name, value = debug.getupvalue(index, i)
        methods = (name == "methods" or name == class) and value or methods
      end
      for name, method in pairs(methods) do
        found[name] = type(method) == "function" and not name:find "^_" and name ~= PRIVATE[class] or nil
      end
      for _, entry in ipairs(reference.members(class)) do
        if entry.kind == "field" then found[entry.name] = object[entry.name] ~= nil end
      end
      assert.same(found, names_of(class), class)
    end
  end)

  it("gives each entry a meaning, and each function an example that uses it", function()
    for _, entry in ipairs(reference.entries) do
      assert.matches("%.$", entry.meaning, entry.path)
      if entry.kind == "function" then
        assert.matches("[.:]" .. entry.name .. "%f[^%w_]", table.concat(entry.example, "\n"))
      end
    end
  end)

  it("has examples that run, and give what they say", function()
    local _, count = H.shell("cat scripts/reference/*.lua"):gsub("\n  > [^\n]* %-%-> ", "")
    local output, code = run_with_reference "spec/support/run_examples.lua"
    assert.equal(0, code, output)
    assert.equal(count, tonumber(output:match "checked\t(%d+)"))
  end)

  it("is what docs/reference.md says", function()
    local page = run_with_reference "tools/reference_page.lua"
    assert.is_true(page == H.read_file "docs/reference.md", "run `make reference`")
  end)

  it("is what the editor annotations say", function()
    local folder = H.new_folder()
    finally(function() H.shell("rm -r " .. folder) end)
    assert.same({ "", 0 }, { run_with_reference("tools/annotations.lua " .. folder) })
    local text = H.shell("cat " .. folder .. "/*.lua")
    for _, entry in ipairs(reference.entries) do
      assert.truthy(text:find("\n---" .. entry.meaning .. "\n", 1, true), entry.path)
    end
    for name in text:gmatch "neap%.%u%w*" do
      assert.truthy(text:find("@class " .. name .. "\n", 1, true) or text:find("@alias " .. name .. " ", 1, true), name)
    end
    assert.matches("@field push fun(self: neap.List, t: (neap.Tensor|neap.List)): neap.List", text, 1, true)
  end)
end)
