-- Runs every example of the reference, and checks each value after `-->`. Prints how many values it checked.
local neap = require "neap"
local reference = require "reference"

local function matches(expected, actual)
  if neap.is_tensor(actual) then actual = actual:totable() end
  if type(expected) == "number" and type(actual) == "number" then
    return math.abs(expected - actual) <= 6e-4 * math.min(expected == 0 and 1 or 10 * math.abs(expected), 1)
  end
  if type(expected) ~= "table" or type(actual) ~= "table" then return expected == actual end
  for _, keys in ipairs { expected, actual } do
    for key in pairs(keys) do
      if not matches(expected[key], actual[key]) then return false end
    end
  end
  return true
end

local checked, failures = 0, {}

local function check(expected, actual)
  if not matches(expected, actual) then error("it gives " .. tostring(actual), 2) end
  checked = checked + 1
end

local function run(entry)
  local code = { "local neap, check = ..." }
  for _, line in ipairs(entry.example) do
    local expression, value = line:match "^(.*) %-%-> (.*)$"
    code[#code + 1] = expression and ("check(%s, %s)"):format(value, expression) or line
  end
  local ok, message = pcall(function() assert(load(table.concat(code, " "), "=example"))(neap, check) end)
  failures[#failures + 1] = not ok and entry.path .. ": " .. message or nil
end

-- What it withholds stays withheld.
local last = reference.member("neap", "withhold")
for _, entry in ipairs(reference.entries) do
  if entry ~= last then run(entry) end
end
run(last)
assert(#failures == 0, "\n" .. table.concat(failures, "\n"))
print("checked", checked)
