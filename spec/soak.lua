-- What takes a minute: make test TEST_TARGETS=soak.
local H = require "spec.support.helpers"

-- It runs in a process of its own, and leaves the collector alone until each measurement has been taken.
local TRAINING = [[
  local nn = neap.nn
  local model = nn.Sequential { nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 3) }
  local params = model:parameters()
  local optimizer = neap.optim.Adam(params)
  local function train(x)
    local grads, loss = neap.grad(params, function() return nn.cross_entropy(model(x), x:slice(2, 1, 3):argmax(2)) end)
    optimizer:step(grads)
    return loss
  end
  local step = %s
  for _, steps in ipairs { 1e5, 9e5 } do
    local loss
    for _ = 1, steps do loss = step(neap.randn { 8, 4 }) end
    local resident, peak = io.open("/proc/self/status"):read("*a"):match "VmHWM:%%s*(%%d+)", neap.memory().peak
    collectgarbage()
    collectgarbage()
    print(resident * 1024, peak, neap.memory().live, loss:item())
  end]]

describe("a million training steps", function()
  for mode, step in pairs {
    eager = "train",
    compiled = "neap.compile(train)",
    frozen = "neap.freeze(train, neap.zeros { 8, 4 })",
  } do
    it("take no more memory than the first tenth: " .. mode, function()
      local output, code = H.run(TRAINING:format(step))
      H.succeeds(output, code)
      local early, late = {}, {}
      for i, text in ipairs { output:match(("(%S+)%s"):rep(8)) } do
        table.insert(i <= 4 and early or late, tonumber(text))
      end
      print(("# %s: most resident, peak and live bytes, and the loss\n%s"):format(mode, output))
      local MB = 2 ^ 20
      assert.is_true(late[1] <= early[1] + MB and late[2] <= early[2] + MB, output)
      assert.equal(early[3], late[3])
      assert.is_true(late[4] < 0.5, output)
    end)
  end
end)
