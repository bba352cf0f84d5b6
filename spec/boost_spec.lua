local H = require "spec.support.helpers"
local neap = require "neap"
local plain_boosting = require "spec.support.plain_boosting"

local nn, NAN = neap.nn, 0 / 0

local function train(x, y, ...)
  local options = { progress = false, rounds = 3, max_depth = 3 }
  for _, given in ipairs { ... } do
    for key, value in pairs(given) do
      options[key] = value
    end
  end
  return neap.boost.train(x, y, options)
end

local function waves(rows, columns)
  local x = neap.randn { rows, columns }
  return x, (x:select(2, 1) * 2):sin() + x:select(2, columns) + neap.randn { rows } / 4
end

local function labels_for(objective, y)
  return objective == "binary" and y:gt(0) or objective == "multiclass" and y:gt(-0.5):cast "int64" + y:gt(0.5) + 1 or y
end

local function squared(scores, y) return (scores - y) ^ 2 / 2 end

describe("boosting", function()
  before_each(function() H.seed(1) end)

  for _, objective in ipairs { "regression", "binary", "multiclass" } do
    it("finds the trees of an exhaustive search, for " .. objective, function()
      for round = 1, H.rounds(12) do
        local x, y = waves(80, math.random(4))
        x = neap.where(neap.rand(x:shape()):lt(H.pick { 0, 0.2 }), NAN, (x * 3):round())
        local options = {
          objective = objective,
          classes = objective == "multiclass" and 3 or nil,
          rounds = 3,
          max_depth = math.random(5),
          learning_rate = H.pick { 0.3, 1 },
          lambda = H.pick { 0, 1, 5 },
          gamma = H.pick { 0, 0.5 },
          min_child_weight = H.pick { 0.3, 1.1, 4.1 },
          weights = neap.rand { 80 } + 0.5,
        }
        y = labels_for(objective, y)
        local expected = plain_boosting(x:totable(), H.values(y), options.weights:totable(), options)
        H.close(expected, train(x, y, options):predict(x), 1e-4, "round " .. round)
      end
    end)

    it("reports the validation loss of its own predictions, for " .. objective, function()
      local x, y = waves(300, 3)
      local held_x, held_y = waves(100, 3)
      held_x:slice(1, 1, 10):fill_(NAN)
      held_y = labels_for(objective, held_y)
      local options = { objective = objective, subsample = 0.5, validation = { held_x, held_y } }
      local model, history = train(x, labels_for(objective, y), options)
      local scores = model:predict(held_x, { raw = true })
      local loss = objective == "regression" and nn.mse_loss(scores, held_y):sqrt()
        or (objective == "binary" and nn.binary_cross_entropy_with_logits or nn.cross_entropy)(scores, held_y)
      assert.same({ 3, 3 }, { history.rounds, #history.validation })
      H.close({ history.validation[3] }, loss, 1e-5)
    end)
  end

  it("finds them among columns of few values, which share a byte", function()
    for _, rows in ipairs(H.DEVICE == "cpu" and { 300, 4100 } or { 300 }) do
      local columns = {}
      for c, values in ipairs { 2, 2, 1, 2, 3, 2, 2, 2, 2, 5, 40, 2, 4 } do
        columns[c] = neap.where(neap.rand({ rows }):lt(c % 5 == 0 and 0.1 or 0), NAN, neap.randint(1, values, { rows }))
      end
      local x = neap.stack(columns, 2)
      local y = (neap.where(x:isnan(), 0, x:sin()) * neap.randn { #columns }):sum(2) + neap.rand { rows }
      local options = { objective = "regression", rounds = 2, max_depth = 3, learning_rate = 1, lambda = 1 }
      options.gamma, options.min_child_weight = 0, 1
      local expected = plain_boosting(x:totable(), y:totable(), neap.ones({ rows }):totable(), options)
      H.close(expected, train(x, y, options):predict(x), 1e-4)
    end
  end)

  it("gives the same model on any number of threads #cpu", function()
    local threads, models = neap.threads(), {}
    finally(function() neap.set_threads(threads) end)
    local x, y = waves(140001, 5)
    for i, count in ipairs { 1, 2, 7 } do
      neap.set_threads(count)
      models[i] = train(x, y:gt(0), { objective = "binary", max_depth = 6, subsample = 0.7, seed = 3 }):encode()
      assert.is_true(models[i] == models[1])
    end
  end)

  it("gives the CPU's model on the GPU #cuda", function()
    local x, y = waves(9000, 13)
    local options = { rounds = 2, max_depth = 6, subsample = 0.7, seed = 3 }
    assert.is_true(train(x, y, options):encode() == train(x:to "cpu", y:to "cpu", options):encode())
  end)

  it("takes any dtype and strides, and labels in a column", function()
    local x, y = neap.randint(0, 100, { 4, 200 }):transpose(1, 2), neap.randint(0, 9, { 200 })
    local expected = train(x:cast("float32"):contiguous(), y:cast "float32"):encode()
    for _, dtype in ipairs { "uint8", "int64", "bfloat16", "float64" } do
      assert.equal(expected, train(x:cast(dtype), y:cast(dtype):unsqueeze(2)):encode())
    end
  end)

  it("parts missing values from infinite ones, and from the rest", function()
    local x = neap.tensor({ NAN, -math.huge, -3e38, 0, 1e-40, math.huge }):unsqueeze(2)
    local y = neap.tensor { 5, 1, 4, 2, 6, 3 }
    local model = train(x, y, { rounds = 1, max_depth = 6, learning_rate = 1, lambda = 0 })
    H.close(y, neap.boost.decode(model:encode()):predict(x), 1e-6)
  end)

  it("cuts a skewed column at its quantiles", function()
    local x = (neap.linspace(0, 40, 1000)):exp():unsqueeze(2)
    local options = { rounds = 1, max_depth = 8, bins = 4, learning_rate = 1, lambda = 0 }
    local predicted = train(x, neap.linspace(1, 1000, 1000), options):predict(x):reshape { 4, 250 }
    H.close({ 125.5, 375.5, 625.5, 875.5 }, predicted:min(2), 1e-5)
    H.close(predicted:min(2), predicted:max(2), 0)
  end)

  it("parts a rare value from a common one, on either side", function()
    local column = neap.cat { -1 - neap.rand { 6 }, neap.zeros { 1400 }, 1 + neap.rand { 594 } }
    for _, sign in ipairs { 1, -1 } do
      local x, y = column:unsqueeze(2) * sign, column:lt(0) * 100 + column:relu()
      H.close(
        H.values(y),
        train(x, y, { rounds = 1, max_depth = 10, bins = 32, learning_rate = 1, lambda = 0 }):predict(x),
        0.015
      )
    end
  end)

  it("learns labels of any scale", function()
    local x, y = waves(200, 2)
    local expected = train(x, y):predict(x)
    for _, scale in ipairs { 2 ^ -60, 2 ^ 40 } do
      H.close(expected, train(x, y * scale):predict(x) / scale, 1e-5)
    end
  end)

  it("counts a weight as so many copies of the row", function()
    local x, y = neap.randint(1, 9, { 60, 3 }), neap.randn { 60 }
    local weights = neap.cat { neap.zeros { 20 }, neap.ones { 20 }, neap.full({ 20 }, 2) }
    local rows = neap.cat { neap.range(21, 60, { dtype = "int64" }), neap.range(41, 60, { dtype = "int64" }) }
    local copied = x:index_select(1, rows)
    H.close(train(copied, y:index_select(1, rows)):predict(copied), train(x, y, { weights = weights }):predict(copied))
  end)

  it("samples rows and columns by the seed", function()
    local x, y = waves(2000, 8)
    local options = { rounds = 1, max_depth = 6, subsample = 0.25, colsample_bytree = 0.25, seed = 1 }
    local model = train(x, y, options)
    assert.equal(2, model:importance("weight"):gt(0):sum():item())
    assert.near(500, train(x, y, options, { max_depth = 1 }):importance("total_cover"):sum():item(), 60)
    assert.is_false(model:encode() == train(x, y, options, { seed = 2 }):encode())
    options.seed = nil
    local drawn = {}
    for i, seed in ipairs { 5, 6, 5 } do
      neap.seed(seed)
      drawn[i] = train(x, y, options):encode()
    end
    assert.same({ true, false }, { drawn[1] == drawn[3], drawn[1] == drawn[2] })
  end)

  it("stops early, and keeps the best round", function()
    local x, y = waves(100, 3)
    local options = { rounds = 200, max_depth = 5, validation = { waves(100, 3) }, early_stopping_rounds = 4 }
    local model, history = train(x, y, options)
    assert.equal(history.rounds + 4, #history.validation)
    assert.equal(math.min(H.unpack(history.validation)), history.validation[history.rounds])
    assert.equal(train(x, y, { rounds = history.rounds, max_depth = 5 }):encode(), model:encode())
  end)

  it("grows the same tree when its histograms are too many to keep #cpu #unsanitized", function()
    local x, y = waves(400, 2)
    local options = { rounds = 1, max_depth = 10 }
    local wide = neap.cat({ x, x:slice(2, 1, 1):expand { 400, 1500 } }, 2)
    H.close(train(x, y, options):predict(x), train(wide, y, options):predict(wide), 0)
  end)

  it("copes with one row, one class and no rounds", function()
    local x = neap.ones { 1, 1 }
    H.close({ 7 }, train(x, neap.tensor { 7 }):predict(x))
    H.close({ 1 }, train(x, neap.tensor { 1 }, { objective = "binary" }):predict(x), 1e-5)
    H.close({ 0, 1, 0 }, train(x, neap.tensor { 2 }, { objective = "multiclass", classes = 3 }):predict(x), 1e-5)
    H.close({ 2, 2 }, train(neap.eye(2), neap.tensor { 1, 3 }, { rounds = 0 }):predict(neap.eye(2)))
  end)

  it("works inside compile, grad and scope, but not freeze", function()
    local x, y = waves(100, 2)
    local expected = train(x, y):predict(x)
    local function fit(own) return train(own * 1, y):predict(x) end
    local compiled = neap.compile(fit)
    H.close(expected, compiled(x), 0)
    H.close(expected, compiled(x), 0)
    H.close(expected, neap.scope(fit, x), 0)
    H.close(expected:sum(), select(2, neap.grad(x, function() return fit(x):sum() end)), 0)
    H.raises(function() neap.freeze(fit, x) end, "boost.train: cannot be part of a frozen plan")
  end)

  it("shows its progress #cpu", function()
    local code = "local x = neap.eye(4) neap.boost.train(x, x[1], { rounds = 2, validation = { x, x[1] }%s })"
    assert.matches("^boosting %[#+%] 2/2 .* validation rmse 0%.%d+\n$", (H.run(code:format ", progress = true")))
    assert.equal("", (H.run(code:format "")))
  end)
end)

describe("boosting with a loss in Lua", function()
  before_each(function() H.seed(2) end)

  it("matches the built-in losses, whether it gives rows, a sum or a mean", function()
    local x, y = waves(150, 3)
    local shared = { weights = neap.rand { 150 }, validation = { x, y } }
    local expected, history = train(x, y, shared)
    for _, loss in ipairs {
      squared,
      function(scores, own) return squared(scores, own):sum() end,
      function(scores, own) return nn.mse_loss(scores, own) / 2 end,
    } do
      local model, own_history = train(x, y, shared, { objective = loss })
      H.close(expected:predict(x), model:predict(x), 1e-4)
      assert.near(history.validation[3] ^ 2 / 2, own_history.validation[3], 1e-4)
    end
    local logits = train(x, y:gt(0), { objective = nn.binary_cross_entropy_with_logits }):predict(x)
    H.close(train(x, y:gt(0), { objective = "binary" }):predict(x), logits:sigmoid(), 1e-4)
  end)

  it("starts from the best constant, or from base_score", function()
    local x, y = neap.eye(4), neap.tensor { 100, 200, 300, 400 }
    local options = { rounds = 0, objective = function(scores, counts) return scores:exp() - counts * scores end }
    H.close({ 250, 250, 250, 250 }, train(x, y, options):predict(x):exp(), 1e-4)
    for _, scale in ipairs { 1e-12, -1e20 } do
      H.close({ 250, 250, 250, 250 }, train(x, y * scale, options, { objective = squared }):predict(x) / scale, 1e-5)
    end
    H.close({ 2, 2, 2, 2 }, train(x, y, options, { base_score = 2 }):predict(x))
  end)

  it("learns through outliers with a loss that is straight", function()
    local x, y = waves(500, 2)
    local spoilt = y + neap.rand({ 500 }):lt(0.1) * 1000
    for _, loss in ipairs { nn.huber_loss, function(scores, own) return (scores - own):abs() end } do
      for _, scale in ipairs { 1, 1e5 } do
        local model = train(x, spoilt * scale, { objective = loss, rounds = 25 })
        local error = (model:predict(x) / scale - y):abs():mean():item()
        assert.is_true(error < 0.35, scale .. ": " .. error)
      end
    end
  end)

  it("may have several scores", function()
    local x, y = waves(150, 3)
    local both = train(x, neap.stack({ y, y:abs() }, 2), { objective = squared, classes = 2 }):predict(x)
    H.close(train(x, y:abs(), { objective = squared, base_score = 0 }):predict(x), both:select(2, 2), 1e-5)
  end)

  it("refuses one that cannot be boosted", function()
    local x, y = waves(20, 2)
    for text, loss in pairs {
      ["no slope and no curvature"] = function(scores, own) return squared(scores:detach(), own) end,
      ["a gradient is NaN"] = function(scores) return scores * NAN end,
      ["must have shape {20} or {20, 1} or {}, got {20, 20}"] = function(s, own) return s:unsqueeze(2) - own end,
      ["the loss's result must be a tensor"] = function() return 1 end,
      ["a sum or a mean"] = function(scores) return squared(scores, y):sum() end,
      ["my own error"] = function() error "my own error" end,
    } do
      H.raises(function() train(x, y, { objective = loss }) end, text)
    end
  end)
end)

describe("boost.train", function()
  it("refuses bad data and options, by name", function()
    local x, y, t = neap.eye(3), neap.tensor { 1, 0, 1 }, neap.tensor
    local binary, multiclass = { objective = "binary" }, { objective = "multiclass" }
    for _, case in ipairs {
      { "label 2 in row 2 is neither 0 nor 1", x, t { 1, 2, 0 }, binary },
      { "label 0 in row 2 is outside 1..65536 (classes start at 1", x, y, multiclass },
      { "label 3 in row 3 is outside 1..2", x, t { 1, 2, 3 }, { objective = "multiclass", classes = 2 } },
      { "label 1.5 in row 1 is not a whole number", x, t { 1.5, 2, 3 }, multiclass },
      { "the label in row 3 is NaN", x, t { 1, 0, NAN } },
      { "the label in row 3 is NaN", x, t { 1, 0, NAN }, binary },
      { "a label that is NaN", x, t { 1, 0, NAN }, { objective = squared } },
      { "the label in row 1 is infinite", x, t { math.huge, 0, 1 } },
      { "the data set is empty: 'x' has no rows", neap.zeros { 0, 3 }, neap.zeros { 0 } },
      { "the data set is empty: 'x' has no rows", neap.zeros { 0, 3 }, neap.zeros { 0 }, { objective = squared } },
      { "the data set is empty: 'x' has no columns", neap.zeros { 3, 0 }, y },
      { "the data set is empty: every weight is 0", x, y, { weights = y * 0 } },
      { "weight -1 in row 1 is negative", x, y, { weights = -y } },
      { "'weights' must have shape {3}", x, y, { weights = x } },
      { "'x' must have shape {rows, columns}, got {3}", y, y },
      { "'y' must have shape {3}, one for each row of 'x', got {2}", x, t { 1, 2 } },
      { "'y' must be a tensor", x, { 1, 2, 3 } },
      {
        "validation set, 'x' has 2 columns, but the training data has 3",
        x,
        y,
        { validation = { x:slice(2, 1, 2), y } },
      },
      {
        "validation set, label 3 in row 1 is outside 1..2",
        x,
        y + 1,
        { objective = "multiclass", validation = { x, y + 2 } },
      },
      { "'validation' must be {x, y}", x, y, { validation = x } },
      { "'early_stopping_rounds' needs a 'validation' set", x, y, { early_stopping_rounds = 2 } },
      { "'objective' must be one of", x, y, { objective = "reg:squarederror" } },
      { "unknown option", x, y, { eta = 0.1 } },
      { "'bins' must be from 2 to 256, got 257", x, y, { bins = 257 } },
      { "'max_depth' must be from 1 to 64, got 65", x, y, { max_depth = 65 } },
      { "'rounds' must be a whole number", x, y, { rounds = 1.5 } },
      { "'lambda' must be a number", x, y, { lambda = "1" } },
      { "'learning_rate' must be above 0", x, y, { learning_rate = NAN } },
      { "'subsample' must be above 0 and at most 1", x, y, { subsample = 0 } },
      { "'classes' is only for", x, y, { classes = 2 } },
      { "there are 1 names for 3 columns", x, y, { names = { "a" } } },
      { "a leaf's score is infinite", x, y * 1e30, { learning_rate = 1e30 } },
    } do
      H.raises(function() train(case[2], case[3], case[4]) end, "boost.train: ", case[1])
    end
  end)
end)

describe("the example of trees from a CSV file #cpu", function()
  it("learns a class or a number, and saves its model", function()
    H.seed(3)
    local lines = { "noise,width,kind,area" }
    for i = 1, 400 do
      local width = math.random() * 3
      local row =
        { math.random(), i % 50 == 0 and "" or width, i % 40 == 1 and "" or 3 * math.floor(width) - 3, width ^ 2 }
      lines[i + 1] = table.concat(row, ",")
    end
    local file, saved = H.temporary_file(table.concat(lines, "\n"), finally), os.tmpname()
    local command = H.HOST .. " scripts/examples/boost_csv.lua " .. file
    local classes, numbers = H.shell(command .. " kind"), H.shell(command .. " 4 " .. saved)
    local loaded, model = pcall(neap.boost.load, saved)
    os.remove(saved)
    assert.is_true(
      tonumber(classes:match "in order: %-3, 0, 3\nmulticlass of 'kind' from 312 rows.*accuracy: (%S+)") > 0.95,
      classes
    )
    assert.is_true(tonumber(numbers:match "^regression[^\n]*\n  width.*rmse: (%S+)") < 0.3, numbers)
    assert.near(2.25, loaded and model:predict(neap.tensor { { 0.5, 1.5, 0 } }):item(), 0.2)
  end)
end)
