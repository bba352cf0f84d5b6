local H = require "spec.support.helpers"

describe("the example of cart-pole #cpu", function()
  it("learns to balance #unsanitized", function()
    local output, code = H.shell(H.HOST .. " scripts/examples/cart_pole.lua")
    assert.equal(0, code, output)
    assert.is_true(tonumber(output:match "\nsolved after %d+ episodes: mean reward (%S+)" or 0) >= 475, output)
  end)
end)
