local H = require "spec.support.helpers"

local function run(name, arguments)
  local output, code = H.shell(("%s scripts/examples/%s.lua %s"):format(H.HOST, name, arguments or ""))
  assert.equal(0, code, output)
  return output
end

describe("the example #cpu", function()
  it("of a glider goes once around the torus", function()
    assert.matches("back where it began", run "life")
    local halfway = run("life", 32)
    assert.same({ 5, true }, { select(2, halfway:gsub("#", "")), halfway:find "on its way" ~= nil })
  end)

  it(
    "of a recurrent network learns",
    function() assert.is_true(tonumber(run("recurrent"):match "as long: (%S+)") < 0.05) end
  )

  it("of a bag of words classifies empty documents too", function()
    local expected = '"Such fun": good\n"Too many bugs": bad\n"": no opinion\n"Arrived on Tuesday": no opinion\n'
    assert.equal(expected, run "bag_of_words")
  end)

  it(
    "of a threaded batch has every frame in its row #program #threads",
    function() assert.matches("^64 of 64", run "threaded_batch") end
  )

  it("of a chief sums every accepted batch, and learns #program #threads", function()
    local output = run "chief_and_workers"
    local accepted, summed = output:match "(%d+) batches accepted.*; (%d+) summed"
    assert.is_true(accepted == summed and tonumber(accepted) >= 180, output)
    assert.is_true(tonumber(output:match "curves: (%S+)") < 0.05, output)
  end)
end)
