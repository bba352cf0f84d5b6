local H = require "spec.support.helpers"
local neap = require "neap"

local NAN = 0 / 0

local function reads(text, options, names, rows)
  local matrix, found = neap.io.decode_csv(text, options)
  assert.same(names, found)
  H.close(neap.tensor(rows, { dtype = matrix:dtype() }), matrix, 0)
end

describe("read_csv", function()
  it("gives a float32 matrix and the names", function()
    local path = H.temporary_file("a,b\n1,2\n3,\n", finally)
    local matrix, names = neap.io.read_csv(path, { device = H.DEVICE })
    assert.same({ "float32", H.DEVICE, { "a", "b" } }, { matrix:dtype(), matrix:device(), names })
    H.close(neap.tensor { { 1, 2 }, { 3, NAN } }, matrix, 0)
    assert.same({ 0, 2 }, neap.io.decode_csv("a;b"):shape())
    H.raises(function() neap.io.read_csv(path, { dtype = "int32" }) end, "read_csv: '" .. path .. "' line 3, column 2")
  end)

  for form, text in pairs {
    ["no last line end"] = "x,größe\n1.5,-2\nNA,1000.25",
    ["a byte-order mark and CRLF"] = '\239\187\191"x",größe\r\n1.5,-2\r\n,1000.25\r\n',
    ["CR"] = "x,größe\r1.5,-2\rnan,1000.25\r",
    ["quotes and spaces"] = '"x" , "größe"\n" 1.5 ", -2.\n"",+1.00025E3 \n',
    ["semicolons and decimal commas"] = "x;größe\n1,5;−2\n#N/A;1000,25\n",
    ["quoted decimal commas"] = 'x,größe\n"1,5",-2\nnull,"1000,25"\n',
    ["tabs"] = "x\tgröße\n1.5\t-2\n\t1000.25\n",
    ["bars"] = "x|größe\n1.5|-2\n|1000.25\n",
    ["blank lines"] = "\n\nx,größe\n\n1.5,-2\n  \n,1000.25\n\n\n",
    ["titles"] = "sep=;\nResults, by size\n\nx;größe\n1.5;-2\n;1000.25\n",
    ["a spreadsheet's padding"] = "Results,,,\n,,,\n,x,größe,\n,1.5,-2,\n,,1000.25,\n,,,\n",
    ["a separator after each value"] = "x,größe\n1.5,-2,\n,1000.25,\n",
  } do
    it(
      "reads a file with " .. form,
      function() reads(text, nil, { "x", "größe" }, { { 1.5, -2 }, { NAN, 1000.25 } }) end
    )
  end

  it("splits a line with quotes as it does one without", function()
    H.seed(4)
    for _ = 1, 300 do
      local separator, rest = H.pick { ",", "\t", " " }, ""
      for _ = 1, math.random(0, 8) do
        rest = rest .. H.pick { separator, separator, " ", "\t", "b" }
      end
      local function all(first)
        return (select(2, neap.io.decode_csv(first .. separator .. rest, { separator = separator })))
      end
      assert.same(all '"a"', all "a", ("%q"):format(rest))
    end
  end)

  it("finds that there is no header", function()
    reads("1,2\n3,4\n", nil, nil, { { 1, 2 }, { 3, 4 } })
    reads("1,5;2,5\n3,5;NA\n", nil, nil, { { 1.5, 2.5 }, { 3.5, NAN } })
    for _, above in ipairs { "sep=,\n", "# Source: a\n# b\n", "Results,\n,\n" } do
      reads(above .. "1,2\n3,4\n", nil, nil, { { 1, 2 }, { 3, 4 } })
    end
    reads("TRUE,-inf\n", nil, nil, { { 1, -math.huge } })
  end)

  it("chooses columns, whatever the others hold", function()
    local text = ',"a ""b""\r\nc",note,d\n0,1,"x,\ny",2\n1,3,z; w,4\n'
    reads(text, { columns = { "d", 2, -4 } }, { "d", 'a "b"\nc', "" }, { { 2, 1, 0 }, { 4, 3, 1 } })
    H.raises(function() neap.io.decode_csv(text .. "2,?,,5", { columns = { 2 } }) end, "line 6, column 2")
  end)

  it("keeps an unnamed column that has values", function()
    reads(",a,\n0,1,\n1,2,3\n", nil, { "", "a", "" }, { { 0, 1, NAN }, { 1, 2, 3 } })
    reads(",a,\n,1,\n", { dtype = "int8" }, { "a" }, { { 1 } })
    reads('a\n1\n""\n2\n\n', nil, { "a" }, { { 1 }, { NAN }, { 2 } })
  end)

  -- A text, what the message says, the options that settle it, and the result.
  for _, case in ipairs {
    { "a;b\n1,234;5\n", "line 2: '1,234' may have three", { decimal = "," }, { "a", "b" }, { { 1.234, 5 } } },
    { "a;b\n1.234;5\n", "thousands = '.'", { thousands = "." }, { "a", "b" }, { { 1234, 5 } } },
    { 'a,b\n0.5,"1,234"\n', "line 2, column 2 (b)", { thousands = "," }, { "a", "b" }, { { 0.5, 1234 } } },
    { "a;b\n1\194\160234,5;2\n", "pass that as thousands", { thousands = " " }, { "a", "b" }, { { 1234.5, 2 } } },
    { "a\n1,5\n", "line 2 has 2 cells, but line 1 has 1", { separator = ";" }, { "a" }, { { 1.5 } } },
    { "a\n1,5\n", "commas mark decimals", { decimal = "," }, { "a" }, { { 1.5 } } },
    { "a  b\n 1 2\n", "separator = ' '", { separator = " " }, { "a", "b" }, { { 1, 2 } } },
    { "id,7\n1,2\n", "line 1 has both text and numbers", { header = true }, { "id", "7" }, { { 1, 2 } } },
    { "1,cat\n2,dog\n", "header = false", { header = false, columns = { 1 } }, nil, { { 1 }, { 2 } } },
    { "0,1\n0.5,2\n", "line 1 counts up from 0", { header = true }, { "0", "1" }, { { 0.5, 2 } } },
    { "2019,2020\n1,2\n", "counts up from 2019", { header = false }, nil, { { 2019, 2020 }, { 1, 2 } } },
    { "Sales, north\na,b\n1,2\n", "above it as skip", { skip = 1 }, { "a", "b" }, { { 1, 2 } } },
    { 'The "best"\na,b\n1,2\n', "line 1: a quote is out of place", { skip = 1 }, { "a", "b" }, { { 1, 2 } } },
    { "a,b\n1,?\n", "'?' is not a number", { missing = { "?" } }, { "a", "b" }, { { 1, NAN } } },
    { "a,b\n1,2\nThe end\n", "line 3 has 1 cell, but", { rows = 1 }, { "a", "b" }, { { 1, 2 } } },
    { "a,b\n,\n1,2\n", "line 2 has only empty cells", { keep_empty_rows = false }, { "a", "b" }, { { 1, 2 } } },
    { "a\n1\n\n2\n", "line 3 has only empty", { keep_empty_rows = true }, { "a" }, { { 1 }, { NAN }, { 2 } } },
    { "1,\n2,\n", "ends with a separator", { columns = { 1 } }, nil, { { 1 }, { 2 } } },
    { "1e39\n", "too large for the dtype", { dtype = "float64" }, nil, { { 1e39 } } },
  } do
    it("does not guess, but says: " .. case[2], function()
      H.raises(function() neap.io.decode_csv(case[1]) end, case[2])
      reads(case[1], case[3], case[4], case[5])
    end)
  end

  for text, case in pairs {
    ["has no rows"] = { "\n,\n" },
    ["line 2 has the byte 0xE9, which is not UTF-8"] = { "a\n\233t\233\n" },
    ["UTF-16"] = { "\255\254a\0" },
    ["Git LFS"] = { "version https://git-lfs.github.com/spec/v1\n" },
    ["line 2: a quote is never closed"] = { 'a,b\n1,"2\n3,4\n' },
    ["line 2 has 3 cells"] = { "a,b\n1,2,3\n" },
    ["'0x10' is not a number"] = { "a\n0x10\n" },
    ["'1,23.4' is not a number"] = { "a;b\n1,23.4;1\n", { thousands = "," } },
    ["'1.5' has a point"] = { "a;b\n2,5;1.5\n" },
    ["'1e999' is too large"] = { "1e999", { dtype = "float64" } },
    ["'1.5' does not fit"] = { "1.5", { dtype = "int32" } },
    ["'256' does not fit"] = { "256", { dtype = "uint8" } },
    ["'2' does not fit"] = { "2", { dtype = "bool" } },
    ["'9007199254740993.0' does not fit"] = { "9007199254740993.0", { dtype = "int64" } },
    ["is under missing values"] = { "a,\n1,\n2,3\n", { dtype = "int8" } },
    ["no column 'c'; line 1 names 'a', 'b'"] = { "a,b\n", { columns = { "c" } } },
    ["both named 'a'"] = { "a,a\n", { columns = { "a" } } },
    ["positions start at 1"] = { "a,b\n", { columns = { 0 } } },
    ["needs a header"] = { "1", { columns = { "a" }, header = false } },
    ["unknown option 'sep'"] = { "1", { sep = ";" } },
    ["'separator' must be one character"] = { "1", { separator = "\\t" } },
    ["'decimal' must be"] = { "1", { decimal = ";" } },
    ["'rows' must be 1 or more"] = { "1", { rows = 0 } },
  } do
    it("refuses, saying: " .. text, function()
      H.raises(function() neap.io.decode_csv(case[1], case[2]) end, "decode_csv: ", text)
    end)
  end

  it("gives the same on any number of threads #threads", function()
    local threads = neap.threads()
    finally(function() neap.set_threads(threads) end)
    local function outcome(text, count, keep)
      neap.set_threads(count)
      local ok, matrix = pcall(neap.io.decode_csv, text, { columns = { 1, 3 }, keep_empty_rows = keep })
      return ok and neap.io.encode_npy(matrix) or matrix, ok and #matrix
    end
    local function lines(count, line)
      local all = {}
      for i = 1, count do
        all[i] = line:format(i)
      end
      return table.concat(all)
    end
    local plain = lines(12000, "%d;a note of some length;1\n\n")
    -- What lies in the middle, the option, and the rows or the message.
    for _, case in ipairs {
      { "", nil, 24000 },
      { '1;"' .. lines(20000, "%d;x;2\n") .. '";3\n', nil, 24001 },
      { (";;\n"):rep(50000), true, 74000 },
      { (";;\n"):rep(50000), nil, "line 24002 has only empty cells" },
      { "1;x;2,5\n" .. plain .. "1;x;2.5\n", nil, "line 48003, column 3" },
      { "1;x;y\n", nil, "line 24002, column 3" },
    } do
      local text = "a;b;c\n" .. plain .. case[1] .. plain
      local expected, rows = outcome(text, 1, case[2])
      assert.truthy(rows == case[3] or expected:find(case[3], 1, true), case[3])
      assert.is_true(expected == outcome(text, 3, case[2]), case[3])
    end
  end)

  it("keeps every int64 #int64", function()
    local matrix = neap.io.decode_csv("9223372036854775807,-9223372036854775808,3.0", { dtype = "int64" })
    H.same_int64("9223372036854775807", matrix:get(1, 1))
    H.same_int64("-9223372036854775808", matrix:get(1, 2))
    assert.equal(3, matrix:get(1, 3))
  end)

  it("rounds as Lua does", function()
    H.seed(3)
    local cells = { "4.9e-324", "-0", "9007199254740993", "9007199254740993." .. ("0"):rep(900) .. "1" }
    for i = #cells + 1, 20000 do
      local size = H.pick { 5, 5, 25, 300 }
      local format = "%." .. math.random(0, 21) .. H.pick { "e", "f", "g" }
      cells[i] = format:format((math.random() - 0.5) * 10 ^ math.random(-size, size))
    end
    local values = H.values((neap.io.decode_csv(table.concat(cells, "\n"), { dtype = "float64" })))
    for i, cell in ipairs(cells) do
      local expected = tonumber(cell:find "[.e]" and cell or cell .. ".0") -- an integer has no -0
      if ("%a"):format(values[i]) ~= ("%a"):format(expected) then error(cell .. " became " .. values[i]) end
    end
  end)
end)

describe("the formats and generated kernels", function()
  it("ignore the host's locale", function()
    local folder = H.new_folder()
    finally(function() os.execute("rm -rf " .. folder) end)
    -- A locale of our own, with its own character set, since a machine may have none but C.
    local script = [[cd %s && printf 'CHARMAP\n<U002C> \\x2c\nEND CHARMAP\n' > map
      printf 'LC_NUMERIC\ndecimal_point "<U002C>"\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n' > source
      localedef -c -f ./map -i ./source ./comma]]
    H.shell(script:format(folder))
    local code = [[
      assert(os.setlocale("comma", "numeric"))
      local matrix = neap.io.decode_csv("1.5,1.5e-30", { dtype = "float64" })
      assert(matrix:get(1, 1) == 1.5 and matrix:get(1, 2) == 1.5e-30 and neap.io.decode_json "2.5" == 2.5)
      local x = neap.ones({ 4 }, { device = os.getenv "NEAP_TEST_DEVICE" })
      assert(neap.compile(function() return (x * 0.5 + 0.25):relu() end)():sum():item() == 3)
      local parts = { rate = 0 }
      neap.io.decode_checkpoint(neap.io.encode_checkpoint { rate = 0.125 }, parts)
      assert(parts.rate == 0.125)
      local model = neap.boost.decode(neap.boost.decode(dofile("spec/support/models.lua").text()):encode())
      assert(model:predict { 2, 0 } == 0.5 and model:predict { 2, 0.5 } == 2.25)]]
    assert.same({ "", 0 }, { H.shell(("LOCPATH=%s %s"):format(folder, H.command(code))) })
  end)
end)
