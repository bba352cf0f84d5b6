local H = require "spec.support.helpers"
local neap = require "neap"

-- The lines that `neap.plot` prints, 12 characters wide and 3 high.
local function plot(values, options)
  local code = "local neap = require 'neap' neap.plot(%s, { width = 12, height = 3, %s })"
  local output, status = H.run(code:format(values, options or ""))
  assert.equal(0, status, output)
  local lines = {}
  for line in output:gmatch "(.-)\n" do
    lines[#lines + 1] = line
  end
  return lines
end

describe("plot #cpu", function()
  it("draws the same curve from numbers, a vector and scalars", function()
    local expected = {
      "loss",
      "3 ┤⠉⠒⠤⣀",
      "2 ┤    ⠉⠒⠤⣀",
      "1 ┤        ⠉⠒⠤⣀",
      "  └────────────",
      "   1          3",
    }
    for _, values in ipairs { "{ 3, 2, 1 }", "neap.range(3, 1, -1)", "{ neap.tensor(3), 2, neap.ones { 1 } }" } do
      assert.same(expected, plot(values, "title = 'loss'"))
    end
  end)

  it("draws a geometric series straight on a log scale", function()
    local straight, logarithmic = plot "{ 3, 2, 1 }", plot("{ 100, 10, 1 }", "log = true")
    for row, label in ipairs { "100", " 10", "  1" } do
      assert.equal(label .. straight[row]:sub(2), logarithmic[row])
    end
  end)

  it("marks and names several series", function()
    local lines = plot "{ high = { 2, 2, 2 }, low = { 0, 0 } }"
    assert.same({ "2 ┤************", "0 ┤ooooooo", "* high   o low" }, { lines[1], lines[3], lines[6] })
  end)

  it("leaves gaps for values that have no place, and counts them", function()
    local lines = plot "{ 1, 0 / 0, 1 / 0, 1 }"
    assert.same({ "1 ┤⠄          ⠠", "  └────!──!────" }, { lines[2], lines[4] })
    assert.equal("! 2 NaN or infinite, the first at 2", lines[6])
    assert.same({ "nothing to plot", "! 1 NaN, infinite or not above 0, the first at 1" }, plot("{ 0 }", "log = true"))
  end)

  it("takes no points, one, a million, and the largest numbers", function()
    assert.same({ "nothing to plot" }, plot "{}")
    assert.equal("7 ┤⠄", plot("{ 7 }")[2])
    assert.equal("  9 ┤      ⡇", plot("neap.zeros({ 1e6 }):set(510000, 9)")[1])
    assert.matches("^%-1.5e%+308 ┤", plot("{ 1.5e308, -1.5e308 }")[3])
    assert.matches("^ 1.000001 ┤", plot("{ 1, 1.000001 }")[1])
  end)

  it("refuses what is not a curve", function()
    H.raises(function() neap.plot { 1, nil, 3 } end, "plot_spec.lua:", "item 2 of 'values' must be a number, got nil")
    H.raises(function() neap.plot { a = neap.ones { 2, 2 } } end, "series 'a' must have shape {n}, got {2, 2}")
    H.raises(function() neap.plot({ 1 }, { height = 0 }) end, "plot: 'height'")
  end)
end)
