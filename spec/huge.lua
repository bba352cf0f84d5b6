-- What takes gigabytes: make test TEST_TARGETS=huge.
local H = require "spec.support.helpers"
local neap = require "neap"

describe("a tensor of more than 2^31 elements", function()
  -- The marks lie at both ends, and on both sides of where 32 bits give out.
  local ROWS, COLUMNS = 2 ^ 15 + 3, 2 ^ 16 + 1
  local COUNT = ROWS * COLUMNS
  local MARKS = { [1] = 3, [2 ^ 31] = 5, [2 ^ 31 + 1] = 7, [COUNT - 9] = 11, [COUNT] = 2 }
  local TOTAL = 28
  local vector, matrix

  setup(function()
    vector = neap.zeros({ COUNT }, { dtype = "uint8" })
    matrix = vector:reshape { ROWS, COLUMNS }
    for position, mark in pairs(MARKS) do
      vector[position] = mark
    end
  end)

  teardown(function()
    vector:free()
    matrix:free()
    neap.trim_memory()
  end)

  after_each(collectgarbage)

  local function row_and_column(position)
    local before = position - 1
    return math.floor(before / COLUMNS) + 1, before % COLUMNS + 1
  end

  -- Each mark is at `place(position)`, and all else is `ground`, which the marks are added to. It frees the tensor.
  local function check_marks(t, place, ground)
    ground = ground or 0
    for position, mark in pairs(MARKS) do
      assert.equal(mark + ground, t:get(place(position)))
    end
    assert.equal(TOTAL + ground * COUNT, t:sum():item())
    t:free()
  end

  local function unmoved(position) return position end

  it("rolls as a vector", function()
    for _, shift in ipairs { 5, -2 ^ 31 - 7 } do
      check_marks(vector:roll(shift, 1), function(position) return (position - 1 + shift) % COUNT + 1 end)
    end
  end)

  it("rolls along both dimensions", function()
    check_marks(matrix:roll({ -2, 9 }, { 1, 2 }), function(position)
      local row, column = row_and_column(position)
      return (row - 3) % ROWS + 1, (column + 8) % COLUMNS + 1
    end)
  end)

  it("takes elementwise ops: plain, broadcast, strided, in place and fused", function()
    check_marks(vector + 1, unmoved, 1)
    check_marks(matrix + neap.ones({ ROWS, 1 }, { dtype = "uint8" }), row_and_column, 1)
    check_marks(matrix:transpose(1, 2) + 2, function(position)
      local row, column = row_and_column(position)
      return column, row
    end, 2)
    check_marks(vector:clone():add_(vector):sub_(vector), unmoved)
    check_marks(neap.compile(function() return vector + 3 - 1 end)(), unmoved, 2)
  end)

  it("is reduced whole and along each dimension", function()
    assert.same({ 11, 0 }, { vector:max():item(), vector:min():item() })
    local by_row, by_column, largest = matrix:sum(2), matrix:sum(1), matrix:max(1)
    assert.same({ TOTAL, TOTAL, 13 }, { by_row:sum():item(), by_column:sum():item(), by_row[ROWS] })
    assert.same({ 11, 2 }, { by_column[COLUMNS - 9], largest[COLUMNS] })
  end)

  it("has its largest found with no wider copy: whole and along each dimension", function()
    neap.set_memory_limit(neap.memory().live + 2 ^ 26)
    finally(function() neap.set_memory_limit(nil) end)
    assert.same({ COUNT - 9, 2 }, { vector:argmax():item(), vector:argmin():item() })
    assert.same({ COLUMNS - 9, ROWS }, { matrix:argmax(2)[ROWS], matrix:argmax(1)[COLUMNS - 9] })
  end)

  it("is scattered into with no wider copy", function()
    neap.set_memory_limit(neap.memory().live + COUNT + 2 ^ 29)
    finally(function() neap.set_memory_limit(nil) end)
    local sums = vector:scatter_add(1, { 2 ^ 31 + 1, 4, 2 ^ 31 + 1 }, H.tensor({ 1, 6, 2 }, "uint8"))
    assert.same({ 10, 6, TOTAL + 9 }, { sums[2 ^ 31 + 1], sums[4], sums:sum():item() })
    sums:free()
  end)

  it("is indexed, sliced and searched", function()
    local positions = neap.tensor({ 1, 2 ^ 31, 2 ^ 31 + 1, COUNT - 9, COUNT }, { dtype = "int64" })
    assert.same({ COUNT, 7, 2 }, { #vector, vector[2 ^ 31 + 1], vector[-1] })
    H.close({ 3, 5, 7, 11, 2 }, vector:index_select(1, positions))
    H.close({ 3, 5, 7, 11, 2 }, vector:gather(1, positions))
    H.close({ 3, 7 }, vector:slice(1, 1, -1, 2 ^ 31))
    assert.equal(11, matrix:index_select(1, { ROWS }):get(1, COLUMNS - 9))
    assert.equal(2, matrix:index_select(2, { COLUMNS }):get(ROWS, 1))
    H.close(H.values(positions), vector:nonzero())
  end)

  it("is flipped and joined", function()
    check_marks(vector:flip(1), function(position) return COUNT + 1 - position end)
    check_marks(neap.cat { H.tensor({ 0 }, "uint8"), vector }, function(position) return position + 1 end)
  end)

  it("is too large for a string", function()
    H.raises(function() neap.io.encode_npy(vector) end, "encode_npy: ", "too many for a Lua string")
  end)
end)

describe("more than 2^31 floats", function()
  it("have their largest found, and their sum", function()
    local count = 2 ^ 31 + 40
    local t = neap.zeros { count }
    finally(function() t:free() end)
    t[5], t[count - 1], t[count - 30] = 1, 4, -2
    t:mul_(2)
    assert.same({ count - 1, count - 30, 6 }, { t:argmax(1):item(), t:argmin(1):item(), t:sum():item() })
    assert.near(6 / count, t:mean():item(), 1e-14)
  end)
end)

describe("just beyond a limit", function()
  it("a frozen plan takes no more ops", function()
    local x, recorded = neap.zeros {}, 0
    local function endless()
      while true do
        x:add_(x)
        recorded = recorded + 1
      end
    end
    H.raises(function() neap.freeze(endless) end, "add_: a frozen plan has at most 1048576 ops")
    assert.equal(2 ^ 20, recorded)
  end)

  it("a safetensors header is not written", function()
    H.raises(function() neap.io.encode({}, { note = ("x"):rep(1e8) }) end, "encode: ", "the format allows 100000000")
  end)
end)
