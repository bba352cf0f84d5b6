local H = require "spec.support.helpers"
local neap = require "neap"
local nn = neap.nn

local function new_run(seed, width)
  neap.seed(seed)
  local model = nn.Sequential { nn.Linear(3, width or 4), nn.Linear(width or 4, 2) }
  local optimizer = neap.optim.Adam(model:parameters(), { lr = seed / 100 })
  local x = neap.randn { 5, 3 }
  optimizer:step((neap.grad(model:parameters(), function() return model(x):sum() end)))
  return { model = model, optimizer = optimizer, epoch = seed, extra = { x, best = seed / 3, done = seed > 1 } }
end

describe("a checkpoint", function()
  it("restores each kind of part, the random state and the metadata", function()
    local path, first = H.temporary_file("", finally), new_run(1)
    neap.io.save_checkpoint(path, first, { note = "a" })
    local draw, second = neap.rand { 4 }, new_run(2)
    local x = second.extra[1]
    local parts, metadata = neap.io.load_checkpoint(path, second)
    assert.is_true(H.read_file(path) == neap.io.encode_checkpoint(second, metadata))
    assert.is_true(parts == second and neap.equal(x, first.extra[1]) and neap.equal(draw, neap.rand { 4 }))
    assert.same({ 1, 1 / 3, false, 0.01 }, { second.epoch, second.extra.best, second.extra.done, second.optimizer.lr })
    local tensors, notes = neap.io.load(path)
    assert.same({ { 4, 3 }, { note = "a", neap_checkpoint = "1" } }, { tensors["model.0.weight"]:shape(), notes })
  end)

  it("gives some parts alone, if asked to", function()
    local first = new_run(1)
    local bytes, model = neap.io.encode_checkpoint(first), new_run(2).model
    local random = neap.random_state()
    H.raises(function() neap.io.decode_checkpoint(bytes, { model = model }) end, "'epoch'", "partial = true")
    neap.io.decode_checkpoint(bytes, { model = model }, { partial = true })
    assert.is_true(neap.io.encode(model:state()) == neap.io.encode(first.model:state()))
    assert.is_true(neap.equal(random, neap.random_state()))
  end)

  local function edited(edit)
    return function(bytes)
      local tensors, metadata = neap.io.decode(bytes)
      edit(tensors, metadata)
      return neap.io.encode(tensors, metadata)
    end
  end

  for text, spoil in pairs {
    ["decode_checkpoint: the data is cut short"] = function(bytes) return bytes:sub(1, -2) end,
    ["'model.0.bias' must be float32 of shape {4}"] = function() return neap.io.encode_checkpoint(new_run(1, 5)) end,
    ["'optimizer.step' is missing"] = edited(function(t) t["optimizer.step"] = nil end),
    ["'__random__' is missing"] = edited(function(t) t.__random__ = nil end),
    ["has float16 of shape"] = edited(function(t) t["extra.1"] = t["extra.1"]:cast "float16" end),
    ["nothing to load 'model.more' into"] = edited(function(t) t["model.more"] = t.epoch end),
    ["'lr' must be 0 or more"] = edited(function(t) t["optimizer.lr"]:fill_(-1) end),
    ["in format 2, but"] = edited(function(_, metadata) metadata.neap_checkpoint = "2" end),
    ["not a checkpoint"] = edited(function(_, metadata) metadata.neap_checkpoint = nil end),
  } do
    it("changes nothing when it says: " .. text, function()
      local bytes, run = spoil(neap.io.encode_checkpoint(new_run(1))), new_run(2)
      local before = neap.io.encode_checkpoint(run)
      H.raises(function() neap.io.decode_checkpoint(bytes, run) end, text)
      assert.is_true(before == neap.io.encode_checkpoint(run))
    end)
  end

  it("undoes a part of the user's that fails half way", function()
    local function with_tally(run)
      run.tally = { count = neap.tensor(run.epoch) }
      function run.tally:state() return { count = self.count } end
      function run.tally:load_state(saved)
        self.count:copy_(saved.count + 0 * neap.rand {})
        if self.count:item() < 2 then error("too few", 0) end
      end
      return run
    end
    local bytes, run = neap.io.encode_checkpoint(with_tally(new_run(1))), with_tally(new_run(2))
    local before = neap.io.encode_checkpoint(run)
    H.raises(function() neap.io.decode_checkpoint(bytes, run) end, "too few")
    assert.is_true(before == neap.io.encode_checkpoint(run))
  end)

  it("loads parts in order of name, so that one may replace or read another's tensors", function()
    local function parts_with(value)
      local model, none = neap.nn.Linear(1, 1), function() return {} end
      model.weight:fill_(value)
      return {
        builder = { state = none, load_state = function() model.weight = model.weight:clone() end },
        model = model,
        shadow = { state = none, load_state = function(self) self.seen = model.weight:item() end },
      }
    end
    local parts = neap.io.decode_checkpoint(neap.io.encode_checkpoint(parts_with(1)), parts_with(2))
    assert.same({ 1, 1 }, { parts.model.weight:item(), parts.shadow.seen })
  end)

  it("has changed none of neap's parts when one of the user's takes the last of the memory #cpu", function()
    finally(function() neap.set_memory_limit(nil) end)
    local function with_glutton(run)
      run.taker = { state = function() return {} end }
      function run.taker.load_state()
        neap.set_memory_limit(1)
        neap.zeros { 1000 }
      end
      return run
    end
    local bytes, run = neap.io.encode_checkpoint(with_glutton(new_run(1, 50))), with_glutton(new_run(2, 50))
    local before = neap.io.encode_checkpoint(run)
    H.raises(function() neap.io.decode_checkpoint(bytes, run) end, "memory")
    neap.set_memory_limit(nil)
    assert.is_true(before == neap.io.encode_checkpoint(run))
  end)

  it("holds only data, under distinct names", function()
    local loop = {}
    loop.again = loop
    for text, parts in pairs {
      ["'step' must be a tensor, a number"] = { step = print },
      ["a string with no dot"] = { ["a.b"] = 1 },
      ["both named 'a.b.c'"] = { a = { ["b.c"] = 1, b = { c = 2 } } },
      ["contains itself"] = loop,
      ["as in { model = model }"] = nn.Linear(1, 1),
      ["must be UTF-8"] = { ["\255"] = 1 },
    } do
      H.raises(function() neap.io.encode_checkpoint(parts) end, "encode_checkpoint: ", text)
    end
  end)

  local TRAIN = [[
    local nn, on = neap.nn, { device = device }
    neap.seed(1)
    local x, labels = neap.randn({ 40, 4 }, on), neap.randint(1, 3, { 40 }, on)
    neap.seed(resume and 99 or 2)
    local model = nn.Sequential { nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3) }:to(device)
    local params = model:parameters()
    local run = { model = model, optimizer = neap.optim.AdamW(params, { lr = 0.01 }), epoch = 0 }
    local step = wrap(function(rows, wanted)
      local noisy = rows + neap.randn(rows:shape(), on)
      run.optimizer:step((neap.grad(params, function() return nn.cross_entropy(model(noisy), wanted) end)))
    end)
    if resume then neap.io.load_checkpoint(path, run) end
    for epoch = run.epoch + 1, last do
      for rows, wanted in neap.batches({ x, labels }, { size = 16, shuffle = true }) do step(rows, wanted) end
      run.epoch, run.optimizer.lr = epoch, run.optimizer.lr * 0.9
    end
    neap.io.save_checkpoint(path, run)]]

  for mode, wrap in pairs { eager = "function(f) return f end", compiled = "neap.compile" } do
    it("lets a new process go on with the same bits, " .. mode, function()
      local path = H.temporary_file("", finally)
      local function train(resume, last)
        local settings = "local device, path, resume, last, wrap = %q, %q, %s, %d, %s\n"
        assert.same({ "", 0 }, { H.run(settings:format(H.DEVICE, path, resume, last, wrap) .. TRAIN) })
        return H.read_file(path)
      end
      local unbroken = train(false, 4)
      assert.is_true(train(false, 2) ~= unbroken)
      assert.is_true(train(true, 4) == unbroken)
    end)
  end
end)
