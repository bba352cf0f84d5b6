local H = require "spec.support.helpers"
local Terminal = require "spec.support.terminal"

local CTRL_C, CTRL_D, UP = "\3", "\4", "\27[A"

describe("on a terminal #cpu", function()
  local opened, folder

  local function open(...)
    table.insert(opened, Terminal.open(...))
    return opened[#opened]
  end

  local function prompt(...)
    local terminal = open(...)
    terminal:expect "neap> "
    return terminal
  end

  local function write(name, text) return H.write_file(folder .. "/" .. name, text) end

  before_each(function()
    opened, folder = {}, H.new_folder()
  end)

  after_each(function()
    for _, terminal in ipairs(opened) do
      terminal:kill()
    end
    H.shell("rm -r " .. folder)
  end)

  it("the prompt answers, continues, survives errors and ends at Ctrl-D", function()
    local terminal = prompt(nil, "LC_ALL=C")
    terminal:type("local t = neap.ones {\r"):expect "  ... "
    assert.equal("", terminal:ask "2 }")
    assert.matches("dimension 0", terminal:ask "t:sum(0)")
    assert.equal("tensor float32 {2}\n  1  1\n", terminal:ask "t")
    assert.equal("2\n", terminal:ask '#"é"')
    assert.equal(0, terminal:type(CTRL_D):finish())
  end)

  it("Ctrl-C drops the line, and the entry that it continues", function()
    local terminal = prompt()
    terminal:type("x = 1" .. CTRL_C):expect "neap> "
    terminal:type("x = {\r"):expect "  ... "
    terminal:type("2 }" .. CTRL_C):expect "neap> "
    assert.equal("nil\n", terminal:ask "x")
  end)

  it("Tab completes names, fields and methods, and lists the choices", function()
    local terminal = prompt()
    terminal:ask "local weights, nested = neap.ones { 3 }, { { ['a b'] = { inner = 5 } } }"
    terminal:ask "opt, l, s = neap.optim.SGD(weights), neap.list(), 'text'"
    assert.equal("3\n", terminal:ask "wei\t:num\t()")
    assert.equal("{ 2 }\n", terminal:ask "nea\t.linsp\t(0, 1, 2):shape()")
    assert.equal("5\n", terminal:ask "0+nested[1]['a b'].i\t")
    assert.equal("0.001\tfloat32\t<TEXT\n", terminal:ask "opt.lr\t, l:dt\t(), '<'..s:up\t()")
    terminal:type "opt:st\t"
    assert.matches("\nstate +step\n", terminal:expect "neap> ")
  end)

  it("Tab runs none of the user's code", function()
    local terminal = prompt()
    terminal:ask "local calls = 0 local function count() calls = calls + 1 return { field = 1 } end"
    terminal:ask "local trap = setmetatable({}, { __index = count, __call = count, __tostring = count })"
    terminal:ask "setmetatable(_G, { __index = count });"
    assert.equal("", terminal:ask "-- trap.a.f\t trap:\t count().f\t unknown.f\t trap[count()].f\t")
    assert.equal("0\n", terminal:ask "calls")
  end)

  it("history passes between sessions, even ones that overlap", function()
    local environment = "XDG_STATE_HOME=" .. folder .. "/new/state"
    local first, second = prompt(nil, environment), prompt(nil, environment)
    first:type("6 *\r"):expect "  ... "
    first:ask "7"
    second:ask "8 * 8"
    assert.equal("64\n", second:ask(UP))
    local third = prompt(nil, environment)
    third:type(UP .. UP .. "\r"):expect "\n42\n"
    assert.equal("600\n", (H.shell("stat -c %a " .. folder .. "/new/state/neap/history")))
  end)

  it("history is in the home folder by default, and works where that cannot be written", function()
    prompt(nil, "HOME=" .. folder):ask "'saved'"
    assert.matches("saved", H.read_file(folder .. "/.local/state/neap/history"))
    local terminal = prompt(nil, "HOME=" .. write("not-a-folder", ""))
    assert.equal("4\n", terminal:ask "2 + 2")
    assert.equal("4\n", terminal:ask(UP))
  end)

  describe("Ctrl-C keeps the session and stops", function()
    -- The loop says when it has gone round long enough to be compiled.
    local SPIN = "local n = 0 while true do n = n + 1 if n == 1e6 then print 'running' end end"
    for name, code in pairs {
      ["a compiled loop"] = SPIN,
      ["an empty loop that is already compiled"] = "local function f(n) for _ = 1, n do end end "
        .. "f(1e6 + 0.5) print 'running' f(math.huge)",
      ["a loop with no test"] = "print 'running' while true do end",
      ["a tail call"] = "local function f(n) if n == 1e6 then print 'running' end return f(n + 1) end f(1)",
      ["a function from a file"] = "dofile(path)",
      ["a coroutine"] = "local co = coroutine.create(spin) while true do coroutine.resume(co) end",
      ["pcall in a loop"] = "while true do pcall(spin) end",
      ["compile"] = "neap.compile(spin)()",
      ["grad"] = "neap.grad(x, spin)",
      ["a loop after the profiler was used"] = "spin()",
      ["a very long op"] = "local a = neap.ones { 2 ^ 21, 2 } print 'running' neap.nn.attention(a, a, a)",
      ["a sleep"] = "print 'running' thread.sleep(1e6)",
      ["a join"] = "local t = thread.start(function() require('neap.thread').sleep(1e6) end) print 'running' t:join()",
    } do
      it(name, function()
        local terminal = prompt()
        terminal:ask(("local path = %q"):format(write("spin.lua", SPIN)))
        terminal:ask "local x, spin, thread = neap.tensor(3), loadfile(path), require 'neap.thread'"
        local profiling = "local p = require 'jit.profile' p.start('', type) p.stop()"
        if name:find "profiler" then terminal:ask(profiling) end
        terminal:type(code .. "\r"):expect "\nrunning\n"
        assert.matches("interrupted\n", terminal:type(CTRL_C):expect "neap> ")
        assert.equal("6\n", terminal:ask "neap.compile(neap.grad)(x, neap.mul, x, x):item()")
      end)
    end
  end)

  it("loops at the prompt are compiled", function()
    local terminal = prompt()
    terminal:ask "local traces = 0 jit.attach(function(e) traces = traces + (e == 'stop' and 1 or 0) end, 'trace')"
    terminal:ask "local before = traces for _ = 1, 1e4 do end compiled = traces > before"
    assert.equal("true\n", terminal:ask "compiled")
  end)

  it("Ctrl-C ends a script, but with -i it leads to the prompt", function()
    local script = write("script.lua", "left = arg[1] print 'running' while true do end")
    local terminal = open(script)
    terminal:expect "running\n"
    assert.equal(2, terminal:type(CTRL_C):finish())
    terminal = open("-i " .. script .. " behind")
    terminal:expect "running\n"
    terminal:type(CTRL_C):expect "neap> "
    assert.equal("behind\n", terminal:ask "left")
  end)

  it("show uses the colours that the terminal has", function()
    for environment, start in pairs {
      ["COLORTERM=truecolor"] = "\27[38;2;",
      [""] = "\27[38;5;",
      ["NO_COLOR=1"] = "@@@@",
      ["TERM=dumb"] = "@@@@",
    } do
      local terminal = open("-e 'neap.show(neap.eye(2))'", environment)
      terminal:finish()
      assert.equal(start, terminal.unread:sub(1, #start))
    end
  end)
end)
