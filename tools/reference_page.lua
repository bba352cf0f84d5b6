-- Prints docs/reference.md.
local reference = require "reference"

local contents, body, section = {}, {}, nil
for _, entry in ipairs(reference.entries) do
  if entry.section ~= section then
    section = entry.section
    contents[#contents + 1] = ("- [%s](#%s)"):format(section, (section:lower():gsub(",", ""):gsub(" ", "-")))
    body[#body + 1] = "## " .. section
  end
  local also = entry.is_tensor_method and " Also a method." or ""
  body[#body + 1] = ("### `%s`\n\n%s%s"):format(reference.signature(entry), entry.meaning, also)
  body[#body + 1] = #entry.example > 0 and "    " .. table.concat(entry.example, "\n    ") or nil
end

print [[
<!-- `make reference` writes this page from scripts/reference/. -->
# Reference

Every public name, as `?name` shows it at [the prompt](repl.md). A `?` marks an optional argument, and `{a, b}` is a
table with those keys. In an example, `-->` gives the value, with a tensor written as nested tables.
[Tensors](tensors.md) has the conventions.
]]
print(table.concat(contents, "\n") .. "\n\n" .. table.concat(body, "\n\n"))
