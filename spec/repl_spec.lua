local H = require "spec.support.helpers"

local function piped(text, arguments)
  return H.shell(("printf %%s %s | %s/bin/neap %s"):format(H.quote(text), H.BUILD, arguments or ""))
end

local function session(text) return (piped(text, "-i")) end

describe("the prompt #cpu", function()
  it("prints the values of expressions, unless they end in a semicolon", function()
    assert.equal("2\n1\tnil\ta\n7\n2\n", session "1 + 1\nx = 7\n\n1, nil, 'a'\nneap.ones { 2 };\nx + 1;\nx\n#'ab'")
    assert.equal("2\n", session "1; -- hidden\n2 -- shown;\n-- nothing")
    assert.equal("42\n", session "math.max(6)\n_ * 7":match "\n(.*)")
  end)

  it("draws a plot once, and still has its text", function()
    local drawing = session "neap.plot { 1, 2 };"
    assert.matches("┤", drawing)
    assert.equal(drawing, session "neap.plot { 1, 2 }")
    assert.equal(drawing .. drawing, session "neap.plot { 1, 2 }\n_")
    assert.matches("^entry 1:1: plot: ", session "neap.plot(1)")
    assert.matches("Prints a curve", session "?neap.plot")
  end)

  it("continues an entry over lines", function()
    assert.equal("3\na\nb\n4\n", session "1 +\n2\n[[a\nb]]\nfunction f(x)\n\n  return x -- same\nend\nf(4)")
    assert.matches("^entry 1:%d: .*near '<eof>'\n$", session "if true then")
  end)

  it("keeps locals as variables, not as globals or copies", function()
    local text = [[
      local n, none = 1, nil
      local function get() return n end
      n = n + 1
      get(), rawget(_G, "n")
      local n = n * 10
      none = 3; do local inner = 1 end
      get(), n, none, rawget(_G, "none"), inner
    ]]
    assert.equal("2\tnil\n2\t20\t3\tnil\tnil\n", session(text))
  end)

  it("lets compiled code see a local change", function()
    local text = "local k = 1\nfunction f() local s = 0 for _ = 1, 1000 do s = s + k end return s end\nf()\nk = 2\nf()"
    assert.equal("1000\n2000\n", session(text))
  end)

  it("has room for more locals than one function has", function()
    local lines = {}
    for i = 1, 300 do
      lines[i] = ("local v%d = %d"):format(i, i)
    end
    assert.equal("301\n", session(table.concat(lines, "\n") .. "\nv1 + v300"))
  end)

  it("reports an error with the user's frames, goes on, and fails in the end", function()
    local output, code = piped("function f()\n neap.ones { 2 }:sum(0)\nend\nf() f()\nx = = 1\nerror {}\n5", "-i")
    assert.matches("^entry 1:2: sum: dimension 0 [^\n]*\n  at entry 1:2: in function 'f'\n  at entry 2:1\n", output)
    assert.matches("entry 3:1: unexpected symbol near '='\n%(the error is a table%)\n5\n$", output)
    assert.equal(1, code)
    assert.equal("entry 1:1: stop\n", session "error 'stop'")
  end)

  it(
    "does not mind a global that is named like one of Lua's",
    function() assert.equal("{ 1 }\n", session "type, next, select, table, print, ipairs, math = 1\n{ type }") end
  )

  it("times an entry, which keeps its values and locals", function()
    local output = session "%time local a =\n2\n%time a\n%tim 1"
    assert.matches("^time: [%d.]+ %a+, CPU [^\n]*\n2\ntime: [^\n]*\nentry 3: the only command is %%time", output)
  end)

  it(
    "prints a table like its constructor",
    function()
      assert.equal(
        '{ 1, "a\\n", {}, [5] = true, ["end"] = <cycle>, w = tensor float32 {2} }\n',
        session 't = { 1, "a\\n", {}, [5] = true, w = neap.ones { 2 } }\nt["end"] = t\nt'
      )
    end
  )

  it("prints a screenful at most", function()
    local setup = [[
      local nn, list, wide, deep, layers = neap.nn, neap.list(), {}, {}, {}
      for i = 1, 5000 do wide["key" .. i], deep = { i, ("x"):rep(i) }, { deep, deep }; list:push(neap.ones { 9 }) end
      for i = 1, 100 do layers[i] = nn.Linear(2, 2) end
    ]]
    for value, ending in pairs {
      ["neap.randn { 1000, 100 }"] = "%d\n$",
      ["neap.randn { 9, 9, 90, 90 }:sort()"] = "more bytes\n$",
      ["neap.zeros { 100000 }:totable()"] = "%d more\n}\n$",
      ["print(nn.Sequential(layers))"] = "80 more\n  99: Linear%(2, 2%)\n$",
      ["('x'):rep(1e6)"] = "more bytes\n$",
      ["list"] = "^neap.List of 5000",
      ["neap.accumulator()"] = "^neap.Accumulator",
      ["wide"] = "%d more\n}\n$",
      ["deep"] = "\n}\n$",
      ["neap"] = "%d more\n}\n$",
    } do
      local output, rows = session(setup .. value), 0
      for line in output:gmatch "(.-)\n" do
        rows = rows + math.max(math.ceil(#line / 80), 1)
      end
      assert.matches(ending, output)
      assert.is_true(rows <= 22, output)
    end
  end)

  it("starts after a script and its options with -i", function()
    local script = H.temporary_file("total = first + arg[1]", finally)
    assert.same({ "3\n", 0 }, { piped("total", ("-e 'first = 1' -i %s 2"):format(script)) })
  end)
end)

describe("a pipe with no option #cpu", function()
  it("is a script if it can be one", function()
    local script =
      "#!/usr/bin/env neap\nlocal t = require('neap').ones { 2 }\n  :sum()\nt:keep()\nprint(t:item(), neap)"
    assert.same({ "2\tnil\n", 0 }, { piped(script) })
    assert.same({ "2\tnil\n", 0 }, { piped(script, "-") })
    assert.same({ "", 0 }, { piped "math.abs(1) -- not neap.abs" })
    assert.matches("^neap: stdin:1: stop\n[^!]*$", (piped "error 'stop'\nprint '!'"))
  end)

  it("runs nothing of a script that has a syntax error", function()
    assert.same({ "neap: stdin:2: unexpected symbol near '='\n", 1 }, { piped "print(7)\nx = = 1" })
    assert.equal(1, select(2, piped("1 + 1", "-")))
  end)

  it("is otherwise a session", function()
    assert.same({ "2\n", 0 }, { piped "local x = 1\nx + 1" })
    assert.same({ "tensor float32 {} 1\n", 0 }, { piped "neap.ones {}" })
  end)
end)

describe("help #cpu", function()
  it(
    "shows signature, meaning and example",
    function()
      assert.matches(
        "^neap.roll%(t, shifts, dims%?%) %-> Tensor\n.*wraps around.*\n    neap.roll%(",
        session "?neap.roll"
      )
    end
  )

  it("finds the entry by value, by the owner's class, or by name", function()
    local setup = [[
      local t, l, model, alias = neap.ones { 2 }, neap.list(), neap.nn.Linear(1, 1), neap.cumsum
      local opt, plan = neap.optim.SGD(t), neap.freeze(neap.relu, t)
      local schedule, job, acc = neap.optim.lr_scheduler.StepLR(opt, 1), plan:start(t), neap.accumulator()
      local function mine(a, b, ...) end
    ]]
    for question, start in pairs {
      ["t.sum"] = "neap.sum(",
      ["t:add()"] = "neap.add(",
      ["undefined.sum"] = "neap.sum(",
      ["alias"] = "neap.cumsum(",
      ["nn.Linear"] = "neap.nn.Linear(inputs, outputs, {bias, dtype, device}?)",
      ["model"] = "neap.nn.Linear(",
      ["model.to"] = "Module:to(",
      ["l.add"] = "List:add(",
      ["acc:add"] = "Accumulator:add(",
      ["opt.step"] = "Optimizer:step(",
      ["opt.lr"] = "Optimizer.lr",
      ["schedule.step"] = "Schedule:step(",
      ["job.step"] = "Job:step(",
      ["plan.dot"] = "Plan:dot(",
      ["t"] = "Tensor\n",
      ["neap.io"] = "neap.io\n",
      ["pool"] = "neap.nn.max_pool2d ",
      ["mine"] = "mine(a, b, ...)\n\n  Defined at entry 4:1.",
      ["nothing"] = "No help for nothing",
      [""] = "Type Lua",
    } do
      assert.equal(start, session(setup .. "?" .. question):sub(1, #start))
    end
  end)
end)
