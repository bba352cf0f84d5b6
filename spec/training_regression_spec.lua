-- Faults that were found in the training library.
local H = require "spec.support.helpers"
local neap = require "neap"
local nn = neap.nn

describe("mse_loss", function()
  it("squares halves in float32", function()
    local x = H.tensor({ 256, 0, 0, 0 }, "float16")
    for _, y in ipairs { 0, x:zeros_like() } do
      local grad, loss = neap.grad(x, function() return nn.mse_loss(x, y) end)
      assert.equal("float16", loss:dtype())
      assert.equal(16384, loss:item())
      assert.same({ 128, 0, 0, 0 }, grad:totable())
    end
  end)

  it("does not round an element's share of the mean to a half", function()
    local x = neap.full({ 3e5 }, 100, { dtype = "float16" })
    local grad = neap.grad(x, function() return nn.mse_loss(x, 0) end)
    assert.near(200 / 3e5, grad[1], 3e-7)
  end)
end)

describe("a module", function()
  it("raises if two tensors have one name, instead of leaving one unsaved and untrained", function()
    local m = nn.Module()
    m["a.b"], m.a = neap.ones { 1 }, { b = neap.zeros { 1 } }
    H.raises(function() m:state() end, "two tensors are both named 'a.b'")
    H.raises(function() m:parameters() end, "two tensors are both named 'a.b'")
  end)
end)

describe("Sequential", function()
  it("shows the braces to one who lists the layers as PyTorch does", function()
    H.raises(function() nn.Sequential(nn.Linear(1, 1), nn.ReLU()) end, "as in Sequential { a, b }")
    H.raises(function() nn.Sequential(nn.ReLU()) end, "as in Sequential { a, b }")
  end)
end)
