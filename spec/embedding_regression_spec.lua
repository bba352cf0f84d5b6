local H = require "spec.support.helpers"
local neap = require "neap"
local pointer = require "neap.pointer"

describe("lent memory whose strides interleave", function()
  it("is read, but written only through a view whose strides do not", function()
    local owner = neap.range(1, 4)
    local windows = pointer.wrap(
      pointer.address(owner),
      { 3, 2 },
      { strides = { 1, 1 }, device = owner:device(), owner = owner }
    )
    H.close({ 3, 5, 7 }, windows:sum(2))
    H.raises(function() windows:add_(1) end, "strides interleave")
    H.raises(function() neap.freeze(neap.neg, windows):run({ windows:clone() }, { windows }) end, "strides interleave")
    windows[2]:add_(10)
    H.close({ 1, 12, 13, 4 }, owner)
  end)
end)

describe("the prompt #cpu", function()
  local function session(text) return (H.shell(("printf %%s %s | %s/bin/neap -i"):format(H.quote(text), H.BUILD))) end

  it("prints the neighbours of a value whose __tostring fails", function()
    local make = "function odd(fn) return setmetatable({}, { __tostring = fn }) end\n"
    assert.equal("{ <broken>, 2 }\n", session(make .. "{ odd(function() error('broken', 0) end), 2 }"))
    assert.equal("<__tostring gave no string>\t2\n", session(make .. "odd(function() end), 2"))
  end)

  it(
    "names an error whose __tostring gives no string",
    function()
      assert.equal("(the error is a table)\n", session "error(setmetatable({}, { __tostring = function() end }))")
    end
  )
end)

describe("a plan #cpu", function()
  it("does not take another value for its room", function()
    local many = neap.ones({ 70, 1 }):split(1)
    local plan, out = neap.freeze(function(all) return all[70] + 1 end, many), neap.zeros { 1, 1 }
    plan.room = ("x"):rep(1000)
    plan:run(many, { out })
    H.close({ 2 }, out)
  end)
end)

describe("a revoked tensor #cpu", function()
  it("prints as such", function()
    local owner = neap.ones { 2 }
    local lent = pointer.wrap(pointer.address(owner), { 2 }, { owner = owner })
    pointer.revoke(lent)
    assert.equal("tensor float32 {2} (revoked)", tostring(lent))
  end)
end)
