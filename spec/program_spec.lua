local H = require "spec.support.helpers"

local NEAP = H.BUILD .. "/bin/neap"

describe("the executable #cpu", function()
  it("runs a script with its arguments, after any -e", function()
    local script =
      H.temporary_file("print(first, arg[1], select('#', ...), require('neap').ones({ 3 }):sum():item())", finally)
    assert.same({ "1\ta b\t2\t3\n", 0 }, { H.shell(("%s -e 'first = 1' %s 'a b' -e"):format(NEAP, script)) })
    assert.same({ "7\n", 0 }, { H.shell("echo 'print(7)' | " .. NEAP) })
  end)

  it("fails with the message and a traceback", function()
    local output, code = H.run "neap.ones({ 2 }):sum(0)"
    assert.equal(1, code)
    assert.matches("^neap: %(command line%):1: sum: dimension 0 .*stack traceback", output)
    assert.equal(1, select(2, H.shell(NEAP .. " no-such-script.lua")))
    assert.equal(2, select(2, H.shell(NEAP .. " -x")))
  end)

  it("uses the instruction set in NEAP_CPU, or says which it can", function()
    assert.matches("(baseline, ", H.shell("NEAP_CPU=baseline " .. NEAP .. " -v"), 1, true)
    assert.matches(
      "NEAP_CPU is 'mmx', but this machine runs only:.* baseline",
      (H.shell("NEAP_CPU=mmx " .. NEAP .. " -v"))
    )
  end)
end)

describe("the module #unsanitized #cpu", function()
  local function luajit(code)
    return (H.shell(("LUA_PATH=none LUA_CPATH=%s luajit -e %s"):format(H.quote(H.BUILD .. "/lua/?.so"), H.quote(code))))
  end

  it(
    "is one file, and sets no global",
    function()
      assert.equal(
        "2\n",
        luajit [[
      setmetatable(_G, { __newindex = function(_, name) error("set " .. name) end })
      print(require("neap").nn.ReLU()(require("neap").tensor { 2 })[1])
    ]]
      )
    end
  )

  it(
    "is the same module when it is loaded again",
    function()
      assert.equal(
        "true\n",
        luajit "local first = require 'neap' package.loaded.neap = nil print(first == require 'neap')"
      )
    end
  )

  it(
    "works without the FFI",
    function()
      assert.equal("5\n", luajit "package.preload.ffi = nil local t = require('neap').ones { 2 } t[2] = 5 print(t[2])")
    end
  )

  it("starts every userdata with a null pointer, for LÖVE's channels", function()
    local code = "print(require('ffi').cast('void **', require('neap').ones {})[0] == nil)"
    assert.equal("true\n", luajit(code))
  end)

  it("has no help text, and nothing links libedit", function()
    local binaries = ("%s/bin/neap %s/lua/neap.so %s/lib/libneap.so"):format(H.BUILD, H.BUILD, H.BUILD)
    assert.equal(H.BUILD .. "/bin/neap\n", (H.shell("grep -l 'wraps around at the end' " .. binaries)))
    local needed = H.shell("readelf -d " .. binaries)
    assert.matches("libsleef", needed)
    assert.is_nil(needed:find "libedit")
  end)

  it("exports only its own names", function()
    local libraries = "nm -g --defined-only %s/lib/libneap.a; nm -D --defined-only %s/lib/libneap.so %s/lua/neap.so"
    local count = 0
    for name in H.shell(libraries:format(H.BUILD, H.BUILD, H.BUILD)):gmatch "%x+ %a (%S+)" do
      count = count + 1
      assert.truthy(name:find "^neap_" or name:find "^luaopen_neap", name)
    end
    assert.is_true(count > 100)
  end)
end)
