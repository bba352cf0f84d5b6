local H = require "spec.support.helpers"
local neap = require "neap"
local unpack = H.unpack

-- The model of a list is an array of tensors, with false in unset slots.
local function check(list, model, zeros, context)
  assert.equal(#model, #list, context)
  for i, expected in ipairs(model) do
    if expected or zeros then
      local got = list[i]
      assert.is_true(got:dtype() == list:dtype() and neap.equal(expected or zeros, got), context)
    else
      H.raises(function() return list[i] end, "is unset")
    end
  end
end

local function live()
  collectgarbage()
  collectgarbage()
  return neap.memory(H.DEVICE).live
end

describe("a list", function()
  it("matches a model under random calls on many versions", function()
    H.seed(39)
    for trial = 1, 60 do
      local dtype, shape = H.pick(H.DTYPES), H.pick { {}, { 0 }, { 3 }, { 2, 5 }, { 700 } }
      local zeros = math.random(2) == 1 and neap.zeros(shape, { dtype = dtype })
      local size, context = H.pick { 0, 0, 3, 17, 260 }, "trial " .. trial
      local lists = { neap.list { dtype = dtype, element_shape = zeros and shape or nil, size = size } }
      local models = { H.each({ size }, function() return false end) }
      local function keep(list, model)
        local place = math.min(#lists + 1, math.random(6))
        lists[place], models[place] = list, model
      end
      for _ = 1, 60 do
        local which, other = math.random(#lists), math.random(#lists)
        local list, model = lists[which], models[which]
        local call = H.pick { "push", "push", "set", "pop", "clone", "add", "stack", "zeros_like", "encode", "rows" }
        if call == "push" then
          for _ = 1, H.pick { 1, 1, 20 } do
            model[#model + 1] = H.random(shape, dtype)
            list:push(model[#model])
          end
        elseif call == "set" and #model > 0 then
          local i = math.random(#model)
          model[i] = H.random(shape, dtype)
          list[i - H.pick { 0, #model + 1 }] = model[i]
        elseif call == "pop" and #model > 0 and (zeros or model[#model]) then
          assert.is_true(neap.equal(table.remove(model) or zeros, list:pop()), context)
        elseif call == "clone" then
          keep(list[H.pick { "clone", "detach" }](list), { unpack(model) })
        elseif call == "add" and #model == #models[other] then
          keep(
            list + lists[other],
            H.each({ #model }, function(p)
              local a, b = model[p[1]], models[other][p[1]]
              return a and b and a + b or a or b
            end)
          )
        elseif call == "stack" and zeros and #model > 0 then
          local rows = H.each({ #model }, function(p) return model[p[1]] or zeros end)
          assert.is_true(neap.equal(neap.stack(rows), list:stack(#model)), context)
        elseif call == "zeros_like" then
          keep(list:zeros_like(), H.each({ #model }, function(p) return model[p[1]] and model[p[1]]:zeros_like() end))
        elseif call == "encode" then
          keep(neap.list_decode(list:encode()), { unpack(model) })
        elseif call == "rows" and zeros then
          local rows = H.random({ #model, unpack(shape) }, dtype)
          keep(neap.list_from_tensor(rows), H.each({ #model }, function(p) return rows:select(1, p[1]) end))
        end
      end
      for i, list in ipairs(lists) do
        check(list, models[i], zeros, context)
      end
    end
  end)

  it("has the gradients of a Lua table of tensors, to the second order", function()
    H.seed(40)
    local F64 = { dtype = "float64" }
    for trial = 1, 40 do
      local x, rows, seed = neap.randn({ 3 }, F64), neap.randn({ 4, 3 }, F64), math.random(1e6)
      local function loss(as_list)
        math.randomseed(seed)
        local list, model = neap.list_from_tensor(rows), { rows[1], rows[2], rows[3], rows[4] }
        local function get(i) return as_list and list[i] or model[i] end
        for _ = 1, 12 do
          local i, call = math.random(#model), math.random(5)
          local value = H.pick { (get(i) * x):sin(), neap.ones({ 3 }, F64), x }
          if call == 1 then
            list[i], model[i] = value, value
          elseif call == 2 and #model > 2 then
            local popped, expected = list:pop(), table.remove(model)
            model[1] = get(1) * (as_list and popped or expected)
            list:set(1, model[1])
          elseif call == 3 then
            list = list:clone() + list:to("cpu"):to(H.DEVICE) + list:zeros_like() + list:detach()
            model = H.each({ #model }, function(p) return 2 * model[p[1]] + model[p[1]]:detach() end)
          else
            list:push(value)
            model[#model + 1] = value
          end
        end
        return (as_list and list:stack() or neap.stack(model)):cos():sum()
      end
      local function slopes(as_list)
        local first = neap.grad({ x, rows }, loss, as_list)
        return (first[1] ^ 2):sum() + (first[2] ^ 2):sum(), first
      end
      local expected, _, expected_first = neap.grad({ x, rows }, slopes, false)
      local got, _, first = neap.grad({ x, rows }, slopes, true)
      for i = 1, 2 do
        H.close(expected_first[i], first[i], 1e-10, "trial " .. trial)
        H.close(expected[i], got[i], 1e-9, "trial " .. trial)
      end
    end
  end)

  it("holds values, of any size and in compiled loops", function()
    for _, size in ipairs { 2, 5000 } do
      local list, t = neap.list(), neap.zeros { size }
      for i = 1, 300 do
        list:push(t:fill_(i))
      end
      list[1]:fill_(0)
      list:clone():pop():fill_(0)
      assert.is_true(neap.equal(neap.range(1, 300), list:stack():select(2, size)))
    end
  end)

  it("takes memory in proportion for a million pushes, and gives it back #cpu", function()
    local before, t = live(), neap.ones { 4 }
    local list = neap.list()
    for _ = 1, 1e6 do
      list:push(t)
    end
    assert.is_true(live() - before < 1e6 * (16 + 32))
    assert.equal(4e6, list:stack():sum():item())
    list:free()
    assert.is_true(live() - before < 1000)
  end)

  it("keeps 100,000 versions in under 2 KB each #cpu", function()
    local before, t, versions = live(), neap.zeros { 4 }, { [0] = neap.list() }
    for i = 1, 1e5 do
      t[1] = i
      versions[i] = versions[i - 1]:clone():push(t)
    end
    assert.is_true(live() - before < 1e5 * 2000)
    for _, i in ipairs { 1, 16, 17, 4097, 1e5 } do
      assert.is_true(neap.equal(neap.range(1, i), versions[i]:stack():select(2, 1)))
    end
  end)

  it("is collected when dropped, with no help", function()
    local row, highest = neap.ones { 100000 }, 0
    local before = live()
    for _ = 1, 300 do
      neap.list():push(row):push(row):push(row)
      highest = math.max(highest, neap.memory(H.DEVICE).live - before)
    end
    assert.is_true(highest < math.max(24e6, 3 * 32 * 1024 * collectgarbage "count") and highest < 300e6)
  end)

  it("reserves any number of slots for nothing", function()
    local list = neap.list { element_shape = { 2 }, size = 2 ^ 31 - 1 }
    list[-1], list[5] = neap.ones { 2 }, neap.ones { 2 }
    local sum = neap.list_decode((list + list):encode())
    assert.same({ 2 ^ 31 - 1, 2, 0, 2 }, { #sum, sum[5][1], sum[6][1], sum[-1][1] })
    H.raises(function() list:push(neap.ones { 2 }) end, "push: a list has at most 2147483647 slots")
    H.raises(function() neap.list { size = 2 ^ 31 } end, "outside 0..2147483647")
    H.raises(function() neap.list { size = -1 } end, "list: the size -1")
  end)

  it("merges element shapes when added", function()
    local a, b = neap.list { element_shape = { -1, 2 }, size = 1 }, neap.list { element_shape = { 3, -1 }, size = 1 }
    assert.same({ 3, 2 }, (a + b):element_shape())
    assert.same({ -1, 2 }, (neap.list { size = 1 } + a):element_shape())
    a[1] = neap.ones { 4, 2 }
    H.raises(function() return a + b end, "add: element 1: shape {4, 2} does not suit the list's element shape {3, 2}")
    b[1] = neap.ones { 3, 1 }
    H.raises(function() return a + b end, "element 1 has shape {4, 2} in one list and {3, 1} in the other")
    H.raises(function() return a + neap.list { element_shape = { 2 }, size = 1 } end, "not compatible")
  end)

  it("refuses bad calls and stays as it was", function()
    local list, row = neap.list { element_shape = { -1 }, size = 1 }, neap.ones { 2 }
    list:push(row):push(neap.ones { 3 })
    local before = list:encode()
    for text, call in pairs {
      ["push: the list holds float32, but the tensor is int8"] = function() list:push(row:cast "int8") end,
      ["push: shape {} does not suit the list's element shape {-1}"] = function() list:push(row:sum()) end,
      ["push: an element must be a tensor"] = function() list:push(1) end,
      ["must be a tensor, got a list"] = function() list:push(list) end,
      ["push: argument 3 (a tensor) is one too many"] = function() list:push(row, row) end,
      ["push: expected a list, got a tensor"] = function() list.push(row) end,
      ["set: index 4 is outside a list of length 3"] = function() list[4] = row end,
      ["set: index 0 is outside a list of length 3 (positions start at 1)"] = function() list[0] = row end,
      ["set: the index must be a whole number, got 'name'"] = function() list.name = row end,
      ["set: an element must be a tensor"] = function() list[1] = nil end,
      ["get: index -4 is outside"] = function() return list[-4] end,
      ["get: the index must be a whole number, got 1.5"] = function() return list[1.5] end,
      ["get: element 1 is unset, and the element shape {-1}"] = function() return list[1] end,
      ["stack: element 2 has shape {2}, but element 3 has shape {3}"] = function() list:stack() end,
      ["stack: the count cannot be negative"] = function() list:stack(-1) end,
      ["stack: expected 2 elements, but the list has 3"] = function() list:stack(2) end,
      ["add: expected a list, got 1"] = function() return list + 1 end,
      ["add: 'b' cannot be a list"] = function() return row + list end,
      ["add: the lists' lengths 3 and 0 differ"] = function() return list + neap.list() end,
      ["to: device 'moon'"] = function() list:to "moon" end,
      ["pop: the list is empty"] = function() neap.list():pop() end,
      ["list: the element shape {-2} has a negative size"] = function() neap.list { element_shape = { -2 } } end,
    } do
      H.raises(call, "list_spec.lua:", text)
    end
    assert.equal(before, list:encode())
  end)

  it("iterates, prints and is freed", function()
    local list, seen = neap.list_from_tensor(neap.tensor { 5, 6 }), {}
    for i, t in list:items() do
      seen[#seen + 1] = { i, t:item() }
    end
    assert.same({ { 1, 5 }, { 2, 6 } }, seen)
    assert.equal("neap.List of 2 float32 {}", tostring(list))
    list:free()
    assert.equal("neap.List (freed)", tostring(list))
    H.raises(function() list:push(neap.tensor(1)) end, "push: got a list that has been freed")
  end)
end)

describe("a list of lists", function()
  it("holds values, adds, and passes gradients", function()
    local x = neap.tensor { 2 }
    local grad, _, outer = neap.grad(x, function()
      local inner, outer = neap.list():push(x), neap.list { dtype = "list" }
      outer:push(inner):push(inner:push(x * x))
      inner:pop()
      outer[2]:pop()
      outer = outer + outer + outer:zeros_like()
      return outer[2]:stack():sum() + outer[1]:pop(), outer
    end)
    assert.same({ 2 * (1 + 4) + 2, 1, 2 }, { grad:item(), #outer[1], #outer[2] })
    H.raises(function() outer:stack() end, "a list of lists is not one tensor")
    H.raises(function() outer:push(x) end, "must be a list, got a tensor")
    H.raises(function() return neap.list({ dtype = "list", size = 1 })[1] end, "element 1 is unset")
  end)

  it("can hold itself as it was, up to a depth that popping gives back", function()
    local list = neap.list { dtype = "list" }
    for _ = 1, 63 do
      list:push(list)
    end
    H.raises(function() list:push(list) end, "nested more than 64 deep")
    for _, call in ipairs { list.encode, list.zeros_like, function(l) return l + l end } do
      H.raises(function() call(list) end, "slots in all, but the limit is 2147483647")
    end
    while #list > 5 do
      list:pop()
    end
    assert.equal(5, #neap.list_decode(list:push(list):encode())[6])
  end)
end)
