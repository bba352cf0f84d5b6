std = "luajit"
max_line_length = 120
exclude_files = { "scripts/types/ops.lua" }
files["spec"] = { std = "+busted" }
