local H = require "spec.support.helpers"
local models = require "spec.support.models"
local neap = require "neap"

local function model_of(changes) return neap.boost.decode(models.text(changes)) end
local function classifier() return neap.boost.decode(models.CLASSIFIER) end

describe("a forest", function()
  it("goes left below a threshold, and sends a missing value where each split says", function()
    local model, nan = model_of(), 0 / 0
    H.close(models.SCORES, model:predict(neap.tensor(models.ROWS)), 0)
    local odd = neap.tensor { { nan, 9 }, { 2, nan }, { -math.huge, 0 }, { math.huge, -math.huge } }
    H.close({ -0.75, 2.25, -0.75, 0.5 }, model:predict(odd), 0)
  end)

  it("gives XGBoost's probabilities, or the raw scores", function()
    local x = neap.tensor(models.CLASSIFIER_ROWS)
    local probabilities = classifier():predict(x)
    H.close(neap.tensor(models.PROBABILITIES), probabilities)
    assert.same({ "float32", H.DEVICE }, { probabilities:dtype(), probabilities:device() })
    H.close({ 0.80135772, -0.77166968, -0.14410663 }, classifier():predict(x[1], { raw = true }))
  end)

  it("keeps probabilities finite for huge scores", function()
    local huge = models.tree { values = "2E0, -1E30, 5E-1, 0E0, 1E30" }
    local x = neap.tensor(models.ROWS)
    H.close({ 0, 0.25, 1 }, model_of({ trees = huge, objective = "binary:logistic" }):predict(x))
    local classes = model_of { trees = huge, objective = "multi:softprob", classes = "2" }
    H.close({ 0, 1, 0.5, 0.5, 1, 0 }, classes:predict(x))
  end)

  it("takes any dtype and strides, and compares as float32", function()
    H.seed(1)
    local model = classifier()
    for _, dtype in ipairs(H.DTYPES) do
      for _ = 1, H.rounds(16) do
        local x = H.random({ H.pick { 1, 3, 20, 150 }, 2 }, dtype)
        assert.is_true(model:predict(x):equal(model:predict(x:cast("float32"):contiguous())), dtype)
      end
    end
    H.close({ 0.5 }, model_of():predict(H.tensor({ { 2 - 1e-12, 0 } }, "float64")), 0)
    assert.equal(0.5, model_of():predict { 2 - 1e-12, 0 })
  end)

  it("takes one row as a vector, and no rows", function()
    assert.same({}, model_of():predict(neap.ones { 2 }):shape())
    assert.same({ 3 }, classifier():predict(neap.ones { 2 }):shape())
    assert.same({ 0 }, model_of():predict(neap.ones { 0, 2 }):shape())
    assert.same({ 0, 3 }, classifier():predict(neap.ones { 0, 2 }):shape())
  end)

  it("gives a row the same bits alone, as a table and in a batch #cpu", function()
    local x = neap.randn { 200, 2 } * 4
    for _, model in ipairs { classifier(), model_of { objective = "binary:logistic" } } do
      local all = model:predict(x):totable()
      for i, row in ipairs(x:totable()) do
        assert.same(all[i], model:predict(row))
        assert.same(all[i], model:predict(x[i]):totable())
      end
    end
    assert.equal(-0.75, model_of():predict { true, false })
    assert.equal(2.25, model_of({ objective = "binary:hinge" }):predict({ 2, 0 / 0 }, { raw = true }))
  end)

  it("takes a very wide row", function()
    local model, row = model_of { columns = "5000", trees = models.tree { features = "4999, 0, 7, 0, 0" } }, {}
    for c = 1, 5000 do
      row[c] = c == 8 and 0 or 2
    end
    assert.equal(0.5, model:predict(row))
    H.close({ 0.5 }, model:predict(neap.tensor { row }), 0)
  end)

  it("makes no tensor for a table #cpu", function()
    local model = model_of()
    local before = neap.memory().allocations
    assert.equal(0.5, model:predict { 2, 0 })
    assert.equal(before, neap.memory().allocations)
  end)

  it("predicts the base score if it has no trees", function()
    local model = model_of { trees = "", outputs = "" }
    H.close(neap.full({ 20 }, 0.25), model:predict(neap.ones { 20, 2 }), 0)
    assert.equal(0.25, model:predict { 1, 1 })
  end)

  it("refuses what is not rows of its columns", function()
    local model = model_of()
    for _, case in ipairs {
      { neap.ones { 4, 3 }, "the model has 2 columns, so x must have shape {n, 2}", "{4, 3}" },
      { neap.ones { 3 }, "or {2} for one row" },
      { neap.ones {}, "it has shape {}" },
      { neap.ones { 1, 1, 2 }, "it has shape {1, 1, 2}" },
      { { 1, 2, 3 }, "the model has 2 columns, but the row has 3" },
      { { speed = 1 }, "but the row has 0" },
      { { 1, "2" }, "column 2 of the row must be a number", "a missing value is 0/0" },
      { { { 1, 2 }, { 3, 4 } }, "several rows go in a tensor" },
      { 5, "x must be a tensor, or a table of numbers" },
    } do
      H.raises(function() model:predict(case[1]) end, "predict: ", H.unpack(case, 2))
    end
    H.raises(function() model:predict({ 1, 2 }, { margin = true }) end, "margin", "raw")
    H.raises(function() model:predict({ 1, 2 }, { raw = 0 }) end, "'raw' must be true or false")
    H.raises(function() model.predict(neap.ones { 2 }) end, "predict: expected a forest")
  end)

  it("has no gradient", function()
    local x = neap.tensor(models.ROWS)
    local gradient = neap.grad(x, function() return (model_of():predict(x) * x:select(2, 2)):sum() end)
    H.close({ 0, -0.75, 0, 0.5, 0, 2.25 }, gradient, 0)
  end)

  it("runs compiled, also when the model or the option changes", function()
    local x, model = neap.tensor(models.ROWS), model_of { objective = "binary:logistic" }
    local function both(m, raw) return m:predict(x * 1, { raw = raw }) - 2 * m:predict(x, { raw = not raw }) end
    local compiled = neap.compile(both)
    for _, m in ipairs { model, model_of { objective = "count:poisson" }, classifier() } do
      for _, raw in ipairs { true, false } do
        assert.is_true(compiled(m, raw):equal(both(m, raw)))
      end
    end
  end)

  it("lives on in a frozen plan, and in its jobs", function()
    local model, x = classifier(), neap.randn { 3000, 2 } * 4
    local plan = neap.freeze(function(rows) return model:predict(rows + 1) end, x)
    local expected = model:predict(x + 1)
    model:free()
    neap.trim_memory()
    local out = neap.zeros_like(expected)
    for _ = 1, 4 do
      plan:run({ x }, { out:fill_(0) })
      assert.is_true(out:equal(expected))
    end
    local job = plan:start(x)
    repeat
    until job:step(1e-5)
    assert.is_true(job:result():equal(expected))
  end)

  it("needs only the result's memory for the importances of many columns", function()
    finally(function() neap.set_memory_limit(nil) end)
    neap.set_memory_limit(neap.memory().live + 2 ^ 20)
    H.raises(function() model_of({ columns = "2147483647" }):importance() end, "8589934588 bytes", "the limit is")
  end)

  it("gives XGBoost's importances", function()
    local model = classifier()
    H.close({ 1.69058824, 0.8341763 }, model:importance())
    for kind, expected in pairs {
      gain = { 1.69058824, 0.8341763 },
      weight = { 2, 1 },
      cover = { 2.83333325, 1.6666708 },
      total_gain = { 3.38117647, 0.8341763 },
      total_cover = { 5.66666651, 1.6666708 },
    } do
      H.close(expected, model:importance(kind), nil, kind)
    end
    H.close({ 8, 2, 0 }, model_of({ columns = "3" }):importance())
    H.raises(function() model:importance "split" end, "importance: the kind must be", '"total_cover", got "split"')
  end)

  it("describes itself", function()
    local model = classifier()
    assert.same({ 2, 3, 3, "multiclass" }, { model:columns(), model:outputs(), model:trees(), model:objective() })
    assert.same({ "1", "größe" }, model:names())
    assert.is_nil(model_of():names())
    assert.equal("neap.Forest multiclass: 3 trees, 2 columns, 3 outputs", tostring(model))
    assert.equal("neap.Forest reg:gamma: 1 tree, 2 columns, 1 output", tostring(model_of { objective = "reg:gamma" }))
  end)

  it("gives its memory back when it is freed, and then raises", function()
    collectgarbage()
    collectgarbage()
    local x = neap.ones { 2 }
    local before, model = neap.memory(H.DEVICE).live, classifier()
    model:predict(x):free()
    assert.is_true(neap.memory(H.DEVICE).live > before)
    model:free()
    assert.equal(before, neap.memory(H.DEVICE).live)
    assert.equal("neap.Forest (freed)", tostring(model))
    for _, name in ipairs { "predict", "importance", "encode", "save", "columns", "names" } do
      H.raises(function() model[name](model) end, name .. ": got a forest that has been freed")
    end
    x:free()
  end)

  it("is shared by name", function()
    local model = neap.publish("forest", model_of())
    finally(function() neap.unpublish "forest" end)
    assert.is_true(model == neap.lookup "forest" and model == neap.publish("forest", model_of()))
    model:free()
    assert.equal(0.5, neap.lookup("forest"):predict { 2, 0 })
    H.raises(function() neap.publish("forest", classifier()) end, "is taken by a forest (regression; columns: 2")
  end)
end)
