local H = require "spec.support.helpers"
local models = require "spec.support.models"
local neap = require "neap"

local tree, repeated = models.tree, models.repeated

-- Checks what the model predicts for the usual rows, and that saving it changes nothing.
local function predicts(expected, changes, options)
  local model, x = neap.boost.decode(models.text(changes), options), neap.tensor(models.ROWS)
  H.close(expected, model:predict(x), nil, changes.objective)
  local again = neap.boost.decode(model:encode())
  assert.is_true(again:predict(x):equal(model:predict(x)))
  assert.equal(model:encode(), again:encode())
  return model
end

local function refuses(text, ...)
  H.raises(function() neap.boost.decode(text) end, "decode: the data ", ...)
end

describe("a model of XGBoost's", function()
  it("has the meaning of its objective, as XGBoost 3.2 predicts it", function()
    for names, expected in pairs {
      ["reg:squarederror reg:linear reg:squaredlogerror reg:absoluteerror reg:pseudohubererror"] = models.SCORES,
      ["reg:quantileerror binary:logitraw rank:pairwise rank:ndcg rank:map"] = models.SCORES,
      ["reg:logistic binary:logistic"] = { 0.10923178, 0.29972404, 0.71123457 },
      ["reg:gamma reg:tweedie count:poisson survival:cox survival:aft"] = { 0.09196986, 0.32100636, 1.847264 },
      ["binary:hinge"] = { 0, 1, 1 },
    } do
      for name in names:gmatch "%S+" do
        predicts(expected, { objective = name })
      end
    end
    local model = neap.boost.decode((models.CLASSIFIER:gsub("softprob", "softmax")))
    H.close(neap.tensor(models.PROBABILITIES), model:predict(neap.tensor(models.CLASSIFIER_ROWS)))
  end)

  it("may come from an old version", function()
    local flags = tree { defaults = "true, false, false, false, false" }
    local old = predicts(models.SCORES, { version = "1, 0, 2", base = "0.250000", trees = flags })
    assert.equal(-0.75, old:predict { 0 / 0, 0 })
    predicts({ -1, 0.25, 2 }, { version = "1, 3, 0", objective = "binary:logitraw", base = "5E-1" })
    predicts(models.SCORES, { version = "1, 3, 1", objective = "binary:logitraw" })
  end)

  it("may have several targets, with one base score or a list", function()
    local changes = { targets = "2", trees = repeated(tree(), 3), outputs = "1, 0, 1" }
    predicts({ -0.75, -1.75, 0.5, 0.75, 2.25, 4.25 }, changes)
    changes.base = "[2.5E-1,1E1]"
    predicts({ -0.75, 8, 0.5, 10.5, 2.25, 14 }, changes)
    predicts(models.SCORES, { base = "[2.5E-1]" })
  end)

  it("is saved with one base score, which every version reads, if its first trees can take the rest", function()
    local function saved_base(changes)
      changes.targets, changes.base, changes.trees = "2", "[2.5E-1,7E-1]", repeated(tree(), 3)
      local model, x = neap.boost.decode(models.text(changes)), neap.tensor(models.ROWS)
      assert.is_true(
        neap.boost.decode(model:encode()):predict(x, { raw = true }):equal(model:predict(x, { raw = true }))
      )
      return neap.io.decode_json(model:encode()).learner.learner_model_param.base_score
    end
    assert.equal("0E0", saved_base { outputs = "1, 0, 1" })
    assert.equal("5E-1", saved_base { outputs = "1, 0, 1", objective = "binary:logistic" })
    assert.equal("1E0", saved_base { outputs = "1, 0, 1", objective = "reg:gamma" })
    assert.equal("[2.5E-1,6.99999988E-1]", saved_base { outputs = "1, 1, 1" })
  end)

  it("may have seen only one label", function()
    local model = neap.boost.decode(models.text { objective = "binary:logistic", base = "[0E0]" })
    H.close({ -14.81551 }, model:predict(neap.zeros { 2 }, { raw = true }))
    predicts({ 0, 0, 0 }, { objective = "count:poisson", base = "[0E0]" })
  end)

  it(
    "may be dart's",
    function()
      predicts({ -0.5, 0.4375, 1.75 }, { trees = repeated(tree(), 2), outputs = "0, 0", drop_weights = "5E-1, 2.5E-1" })
    end
  )

  it("may have pruned nodes, which count for nothing", function()
    local pruned = tree { left = "4, -1, 1, -1, -1", right = "3, -1, 1, -1, -1", features = "0, 2147483647, 1, 0, 0" }
    H.close({ 1, 0 }, predicts({ 2.25, 0.5, 0.5 }, { trees = pruned }):importance "weight")
  end)

  it("may have XGBoost's words for what JSON lacks", function()
    local odd = tree { values = "Infinity, -1E0, -Infinity, 0E0, 0E0", gains = "NaN, 0E0, 0E0, 0E0, 0E0" }
    local model = predicts({ -0.75, -0.75, -0.75 }, { trees = odd, names = [["NaN\\", "\"Infinity"]] })
    assert.same({ "NaN\\", '"Infinity' }, model:names())
  end)

  it(
    "may have a byte-order mark and Windows line ends",
    function()
      assert.equal(0.5, neap.boost.decode("\239\187\191\r\n" .. models.text():gsub("\n", "\r\n")):predict { 2, 0 })
    end
  )

  it("ends at its best round if it stopped early, unless all are asked for", function()
    local function trees_kept(changes, options)
      changes.trees, changes.outputs = repeated(tree(), 12), changes.outputs or repeated("0", 12)
      changes.attributes = '"best_iteration": "1", "best_score": "0.3"' .. (changes.attributes or "")
      return neap.boost.decode(models.text(changes), options):trees()
    end
    assert.equal(2, trees_kept {})
    assert.equal(12, trees_kept({}, { all_rounds = true }))
    assert.equal(6, trees_kept { counts = '"num_parallel_tree": "3"' })
    assert.equal(5, trees_kept { rounds = ', "iteration_indptr": [0, 1, 5, 12]' })
    assert.equal(4, trees_kept { targets = "2", outputs = repeated("0, 1", 6) })
    assert.equal(8, trees_kept { targets = "2", outputs = repeated("0, 0, 1, 1", 3) })
    assert.equal(6, trees_kept { attributes = [[, "scikit_learn": "{\"num_parallel_tree\": 3}"]] })
    assert.equal(12, trees_kept { counts = '"num_parallel_tree": "2147483647"' })
  end)

  it("is saved with the settings and the rounds that XGBoost needs to read it", function()
    local model = neap.boost.decode(models.text {
      objective = "reg:tweedie",
      settings = ', "tweedie_regression_param": {"tweedie_variance_power": "1.2"}',
      trees = repeated(tree(), 4),
      outputs = repeated("0", 4),
      counts = '"num_parallel_tree": "2"',
    })
    local learner = neap.io.decode_json(model:encode()).learner
    local saved = learner.gradient_booster.model
    assert.same({ tweedie_variance_power = "1.2" }, learner.objective.tweedie_regression_param)
    assert.same({ num_parallel_tree = "2", num_trees = "4" }, saved.gbtree_model_param)
    assert.same({ 0, 2, 4 }, saved.iteration_indptr)
    assert.same({ 3, { 2147483647, 0, 0, 2, 2 } }, { saved.trees[4].id, saved.trees[4].parents })
    assert.matches('"split_conditions":[2E0,-1E0,5E-1,2.5E-1,2E0]', model:encode(), 1, true)
  end)

  it("may be a chain far deeper than a stack", function()
    local depth, left, right, values = 50000, {}, {}, {}
    for i = 1, depth do
      left[i], right[i], values[i] = ("%d,-1"):format(2 * i), ("%d,-1"):format(2 * i - 1), ("%d,0"):format(-i)
    end
    local zeros = repeated("0", 2 * depth + 1)
    local chain = tree {
      left = table.concat(left, ",") .. ",-1",
      right = table.concat(right, ",") .. ",-1",
      values = table.concat(values, ",") .. ",7",
      features = zeros,
      defaults = zeros,
      weights = zeros,
      gains = zeros,
      covers = zeros,
    }
    local model = neap.boost.decode(neap.boost.decode(models.text { trees = chain }):encode())
    H.close({ 7.25, 0.25 }, model:predict(neap.tensor { { -depth - 1, 0 }, { -depth, 0 } }), 0)
  end)
end)

describe("a model file", function()
  it("comes back with the same bits and names", function()
    local path, model = H.temporary_file("old", finally), neap.boost.decode(models.CLASSIFIER)
    model:save(path)
    assert.equal(model:encode(), H.read_file(path))
    local loaded, x = neap.boost.load(path), neap.randn { 100, 2 } * 4
    assert.is_true(loaded:predict(x, { raw = true }):equal(model:predict(x, { raw = true })))
    assert.is_true(loaded:importance("cover"):equal(model:importance "cover"))
    assert.same({ "1", "größe" }, loaded:names())
    H.raises(function() model:save(path .. "/below") end, "save: ", path)
    H.raises(function() neap.boost.load(path .. ".none") end, "load: ", "cannot be opened")
  end)

  it("keeps every float exactly #cpu", function()
    H.seed(2)
    for _ = 1, 300 do
      local score = neap.tensor((math.random() - 0.5) * 2 ^ math.random(-149, 127)):item()
      local text = models.text { base = "0", trees = tree { values = ("2, %.17g, 0, 0, 0"):format(score) } }
      assert.equal(score, neap.boost.decode(neap.boost.decode(text):encode()):predict { 0, 0 })
    end
  end)

  it("is out of reach once files are withheld, but a string is not #cpu", function()
    local output, code = H.run [[
      local model, path = neap.boost.decode(dofile("spec/support/models.lua").CLASSIFIER), os.tmpname()
      model:save(path)
      neap.withhold "files"
      print(select(2, pcall(model.save, model, path)), select(2, pcall(neap.boost.load, path)))
      os.remove(path)
      assert(neap.boost.decode(model:encode()):trees() == 3)
    ]]
    assert.equal(0, code, output)
    assert.matches("save: .*withheld.*load: .*withheld", output)
  end)

  it("is refused, with the remedy, if it is of a kind that neap does not run", function()
    local categorical = tree { values = "NaN, 0E0, 0E0, 0E0, 0E0", more = ', "split_type": [1, 0, 0, 0, 0]' }
    refuses(models.text { trees = categorical }, "categorical splits", "without enable_categorical")
    refuses(models.text { booster = '{"name": "gblinear"}' }, "gblinear", 'booster="gbtree"')
    local vectors = tree { parameters = '"size_leaf_vector": "2"' }
    refuses(models.text { trees = vectors }, "its leaves are vectors", "one_output_per_tree")
    refuses(models.text { objective = "reg:new" }, "the objective 'reg:new'")
  end)

  it("is named for what it is, if it is not a JSON model", function()
    for text, cause in pairs {
      ["{L\0\0\0\0\0\0\0\7learner{L"] = "UBJSON",
      ["binf\0\0\0?\6\0"] = "old binary format",
      ["\0\0\0?\6\0\0\0"] = "old binary format",
      ["\128\4\149\10&\0"] = "a Python pickle",
      ["booster[0]:\n0:[f2<-0.2] yes=1"] = "dump_model",
      ['[\n  { "nodeid": 0, "depth": 0 }]'] = "dump_model",
      ['{"learner": {"learner_train_param": {}, "gradient_booster": {"name": "gbtree"}}}'] = "save_config",
      ["{}"] = "it has no 'learner'",
      ["a,b\n1,2"] = "it does not start with '{'",
    } do
      refuses(text, cause, 'save_model("model.json")')
    end
    refuses("", "it is empty")
    refuses("tree\nversion=v4\n", "LightGBM")
    refuses("\31\139\8\0", "gzip")
    refuses(models.text():sub(1, 200), "is cut short")
    refuses('{"learner": ' .. ("["):rep(1e5), "nested too deep")
  end)

  it("is refused if a tree is malformed", function()
    for cause, changes in pairs {
      ["node 2: its child 0 leads back to it, which is a cycle"] = { left = "1, -1, 0, -1, -1" },
      ["node 2: its child 2 leads back to it"] = { right = "2, -1, 2, -1, -1" },
      ["node 2: its child 1 is already a child of node 0"] = { left = "1, -1, 1, -1, -1" },
      ["node 2: its child 5 is outside 0..4"] = { right = "2, -1, 5, -1, -1" },
      ["node 2: its child -1 is outside 0..4"] = { left = "1, -1, -1, -1, -1" },
      ["node 2: the feature index 2 is outside 0..1"] = { features = "0, 0, 2, 0, 0" },
      ["node 0: the feature index -1 is outside"] = { features = "-1, 0, 1, 0, 0" },
      ["node 0: its entry in 'split_indices' must be a whole number"] = { features = "4294967296, 0, 1, 0, 0" },
      ["node 1: its entry in 'split_conditions' must be a number"] = { values = '2, "1", 0, 0, 0' },
      ["node 0: its entry in 'default_left' must be true"] = { defaults = "null, 0, 0, 0, 0" },
      ["node 0: the threshold is NaN"] = { values = "NaN, 0, 0, 0, 0" },
      ["node 1: the leaf's score is not a finite number"] = { values = "2, 1E39, 0, 0, 0" },
      ["has 2 entries in 'split_conditions', but 5 in 'left_children'"] = { values = "2, 1" },
      ["has 5 nodes, but its 'num_nodes' is 2000000000"] = { parameters = '"num_nodes": "2000000000"' },
    } do
      refuses(
        models.text { trees = tree() .. "," .. tree(changes), outputs = "0, 0" },
        "malformed model: tree 1",
        cause
      )
    end
    refuses(models.text { trees = "7" }, "tree 0 has no array 'left_children'")
    refuses(models.text { trees = tree():gsub("%b[]", "[]") }, "tree 0 has no nodes")
  end)

  it("is refused if its counts or its base score are wrong", function()
    for cause, changes in pairs {
      ["'num_trees' is 2000000000, but 'trees' has 1"] = { counts = '"num_trees": "2000000000"' },
      ["'tree_info' must have an entry for each"] = { outputs = "0, 0" },
      ["'tree_info' must hold only whole numbers"] = { outputs = "0.5" },
      ["tree 0 adds to output 1, which is outside 0..0"] = { outputs = "1" },
      ["'num_feature' must be a whole number"] = { columns = "99999999999999999999" },
      ["'num_feature' is missing or 0"] = { columns = "0" },
      ["'num_class' must be a whole number from 0 to 65536"] = { classes = "1000000" },
      ["both several classes and several targets"] = { classes = "2", targets = "2" },
      ["'feature_names' has 1 names for 2 features"] = { names = '"a"' },
      ["'feature_names' must hold only strings"] = { names = "1, 2" },
      ["'weight_drop' must have an entry for each"] = { drop_weights = "" },
      ["'weight_drop' must hold only numbers"] = { drop_weights = "true" },
      ['or of one for each output, not "0,5"'] = { base = "0,5" },
      ['or of one for each output, not "[1,2]"'] = { base = "[1,2]", targets = "3" },
      ['or of one for each output, not "[1,2,3]"'] = { base = "[1,2,3]", targets = "2" },
      ["the base score 2 is not one that the objective 'reg:logistic'"] = { base = "2", objective = "reg:logistic" },
      ["the base score -1 is not one"] = { base = "-1", objective = "reg:gamma" },
    } do
      refuses(models.text(changes), "is a malformed model: ", cause)
    end
    assert.equal(2 ^ 31 - 1, neap.boost.decode(models.text { columns = "2147483647" }):columns())
  end)

  it("loads or raises whichever byte is changed #cpu", function()
    local text, loaded, refused = neap.boost.decode(models.CLASSIFIER):encode(), 0, 0
    for i = 1, #text do
      for _, byte in ipairs { "", "9", "-", "0" } do
        local ok, model = pcall(neap.boost.decode, text:sub(1, i - 1) .. byte .. text:sub(i + 1))
        if ok then
          assert.equal(12, model:predict(neap.randn { 12, model:columns() }):size(1))
        else
          assert.matches("decode: the data ", model)
        end
        loaded, refused = loaded + (ok and 1 or 0), refused + (ok and 0 or 1)
      end
    end
    assert.is_true(loaded > 100 and refused > 100)
  end)
end)
