local H = require "spec.support.helpers"
local neap = require "neap"
local pointer = require "neap.pointer"

-- A tensor over another's memory, which stands for the host's.
local function lent_from(owner, shape, strides)
  return pointer.wrap(
    pointer.address(owner),
    shape or owner:shape(),
    { dtype = owner:dtype(), device = owner:device(), strides = strides, owner = owner }
  )
end

describe("lent memory", function()
  it("is read and written in place, with the host's strides", function()
    local particles = neap.range(1, 12)
    local positions = lent_from(particles, { 3, 2 }, { 4, 1 })
    H.close({ 1, 2, 5, 6, 9, 10 }, positions)
    positions:mul_(0)
    H.close({ 0, 0, 3, 4, 0, 0, 7, 8, 0, 0, 11, 12 }, particles)
  end)

  it("raises at every use once it is revoked, through views too", function()
    local lent = lent_from(neap.ones { 2, 3 })
    local row, list, copy = lent[1], neap.list(), lent:clone()
    list:push(row)
    for _ = 1, 200 do
      assert.equal(1, row[1])
    end
    local plan = neap.freeze(function(t) return t + 1 end, copy)
    pointer.revoke(row)
    pointer.revoke(lent)
    for _, use in ipairs {
      function() return row[1] end,
      function() row[1] = 2 end,
      function() return lent:sum() end,
      function() return copy + lent:transpose(1, 2):transpose(1, 2) end,
      function() return lent:totable() end,
      function() lent:fill_(0) end,
      function() list:push(row) end,
      function() return neap.io.encode { lent = lent } end,
      function() return pointer.address(row) end,
      function() return neap.compile(neap.neg)(row) end,
      function() return plan(lent) end,
      function() plan:run({ copy }, { lent }) end,
    } do
      H.raises(use, "revoked")
    end
    H.close({ 1, 1, 1 }, list[1])
    assert.same({ 2, 3 }, lent:shape())
  end)

  it("is not followed by a gradient, a plan or a job that outlasts the loan", function()
    local w, lent = neap.ones { 3 }, lent_from(neap.ones { 3 })
    local capturing, writing = neap.freeze(function() return lent + 1 end), neap.freeze(function(t) t:add_(1) end, w)
    H.close({ 2, 2, 2 }, capturing())
    H.raises(function() capturing:start() end, "a job cannot use")
    local job = writing:start(lent)
    H.raises(function()
      neap.grad(w, function()
        local loss = (w * lent):sum()
        pointer.revoke(lent)
        return loss
      end)
    end, "revoked")
    H.raises(capturing, "revoked")
    H.raises(function() job:step(60) end, "revoked")
  end)

  it("gets the writes that were recorded before it is revoked", function()
    local owner = neap.zeros { 3 }
    local lent = lent_from(owner)
    neap.compile(function()
      lent:add_(1)
      pointer.revoke(lent)
    end)()
    H.close({ 1, 1, 1 }, owner)
  end)

  it("is known to overlap another tensor over the same memory", function()
    for _, wrapper in ipairs { function(fn) return fn end, neap.compile, neap.freeze } do
      local owner = neap.range(1, 100)
      local first, second = lent_from(owner), lent_from(owner:slice(1, 2, 100))
      local before, after = wrapper(function()
        local before = owner * 1
        second:copy_(first:slice(1, 1, 99))
        return before + 0, owner * 1
      end)()
      H.close(neap.range(1, 100), before)
      H.close(neap.range(0, 99):maximum(1), after)
    end
    local owner, other = neap.ones { 2 }, neap.ones { 2 }
    local plan = neap.freeze(function(a, b) a:add_(b) end, owner, other)
    plan(lent_from(owner), lent_from(other))
    H.raises(function() plan(owner, lent_from(owner)) end, "shares memory")
  end)

  it("keeps its owner alive for as long as a view is, and no longer", function()
    local weak = setmetatable({ neap.range(1, 1000) }, { __mode = "v" })
    local function is_kept()
      for _ = 1, 5 do
        collectgarbage()
      end
      return weak[1] ~= nil
    end
    local view = lent_from(weak[1]):slice(1, 7, 7)
    assert.is_true(is_kept())
    H.close({ 7 }, view)
    view:free()
    assert.is_false(is_kept())
  end)

  it("may be cdata #cpu #ffi", function()
    local numbers = require("ffi").new("double[3]", 1, 2, 3)
    pointer.wrap(numbers, { 3 }, { dtype = "float64" }):mul_(2)
    pointer.wrap(numbers + 2, {}, { dtype = "float64" }):add_(1)
    assert.same({ 2, 4, 7 }, { numbers[0], numbers[1], numbers[2] })
  end)

  it("is refused where it makes no sense", function()
    local owner = neap.ones { 4 }
    H.raises(function() pointer.wrap(0, { 1 }) end, "null")
    H.raises(function() pointer.wrap(4098, { 1 }) end, "not aligned")
    H.raises(function() pointer.wrap("text", { 1 }) end, "must be cdata")
    H.raises(function() lent_from(owner, { 2 }, { -1 }) end, "negative or too large")
    H.raises(function() lent_from(owner, { 2 }, { 1, 1 }) end, "one for each")
    H.raises(function() pointer.revoke(owner) end, "not lent")
    H.raises(function() neap.publish("lent", lent_from(owner)) end, "is lent")
    assert.equal(0, pointer.wrap(0, { 0, 3 }):sum():item())
  end)
end)

describe("withhold #cpu", function()
  it("takes away just what it names, also from references taken before", function()
    local output, code = H.run [[
      local x, path = neap.ones { 1 }, os.tmpname()
      local pointer, dist, files = require "neap.pointer", require "neap.dist", neap.io
      local calls = {
        pointer = { { pointer.wrap, 0, { 0 } }, { pointer.address, x }, { pointer.revoke, x } },
        dist = { { dist.rank }, { dist.barrier }, { dist.broadcast, x }, { dist.all_reduce, x } },
        kernels = { { neap.cuda.kernel, {} } },
        names = { { neap.publish, "x", x }, { neap.lookup, "x" }, { neap.unpublish, "x" } },
        limits = { { neap.set_threads, 1 }, { neap.set_memory_limit } },
        files = { { neap.profile, os.time, { trace = path, quiet = true } } },
      }
      for name, call in pairs(files) do
        if not name:find "code" then table.insert(calls.files, { call, path, {} }) end
      end
      local function refused(group)
        local count = 0
        for _, call in ipairs(group) do
          local ok, message = pcall((table.unpack or unpack)(call))
          count = count + (not ok and message:find "has withheld" and 1 or 0)
        end
        return count
      end
      for power, group in pairs(calls) do
        assert(refused(group) == 0, power)
        neap.withhold(power)
        assert(refused(group) == #group, power)
      end
      os.remove(path)
      assert(files.decode(files.encode { x = x }).x:item() == 1)
      assert(not pcall(neap.withhold, "everything"))
    ]]
    assert.equal(0, code, output)
  end)
end)
