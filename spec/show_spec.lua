local H = require "spec.support.helpers"
local neap = require "neap"

local function shown(t, options)
  options = options or {}
  options.color = options.color or "none"
  local text
  local globals = package.loaded._G -- not busted's stand-in
  local print = globals.print
  globals.print = function(printed) text = printed end
  local ok, message = pcall(neap.show, t, options)
  globals.print = print
  assert(ok, message)
  return text
end

describe("show", function()
  it(
    "draws a matrix in shades, with its range",
    function()
      assert.equal(
        "    ====\n    ====\n@@@@????\n@@@@????\nfloat32 {2, 2}  -1  .:-=+*#%@ 8  ? is NaN or infinite",
        shown(neap.tensor { { -1, 3 }, { 8, math.huge } })
      )
    end
  )

  it("draws two pixels of an image in each character", function()
    local image = H.tensor({ { { 255 }, { 0 }, { 0 } }, { { 0 }, { 0 }, { 95 } }, { { 0 }, { 255 }, { 0 } } }, "uint8")
    assert.equal(
      "\27[38;2;255;0;0;48;2;0;0;255m▀\27[0m\n\27[38;2;0;95;0m▀\27[0m\nuint8 {3, 3, 1}  0 to 255",
      shown(image, { color = "true", width = 1 })
    )
    assert.matches("\27[38;5;196;48;5;21m▀\27[0m\n\27[38;5;22m", shown(image, { color = "256", width = 1 }), 1, true)
  end)

  it("shrinks a large tensor by averaging, and keeps its proportions", function()
    local stripes = (neap.range(1, 400) % 2):expand { 200, 400 }
    assert.matches("^%+%+%+%+%+%+%+%+\n%+%+%+%+%+%+%+%+\nfloat32", shown(stripes, { width = 8, height = 20 }))
    assert.matches("^ \n@\nfloat32", shown(neap.range(1, 1000):gt(500):unsqueeze(2) * 1.5, { height = 2 }))
  end)

  it("takes a range, and survives none, or one that overflows", function()
    assert.matches("^ %+@\n", shown(neap.tensor { -5, 1, 5 }, { low = 0, high = 2, width = 3 }))
    assert.matches("^%+%+\n", shown(neap.full({ 2 }, 7), { width = 2 }))
    assert.matches("^%?%?\n", shown(neap.full({ 2 }, 0 / 0), { width = 2 }))
    assert.matches("^ @\n", shown(H.tensor({ -1.7e308, 1.7e308 }, "float64"), { width = 2 }))
  end)

  it("works inside grad", function()
    local x = neap.ones { 2, 2 }
    local function loss()
      shown(x)
      return x:sum()
    end
    H.close({ 1, 1, 1, 1 }, (neap.grad(x, loss)))
  end)

  it("says what it cannot draw", function()
    H.raises(function() neap.show(neap.ones { 2, 4, 4 }) end, "show:", "{3, h, w}", "{2, 4, 4}")
    H.raises(function() neap.show(neap.ones { 0, 4 }) end, "nothing to draw")
    H.raises(function() neap.show(neap.ones { 4 }, { low = 2, high = 1 }) end, "above 'low'")
    H.raises(function() neap.show(neap.ones { 4 }, { color = "16" }) end, "'color'")
  end)
end)
