std = "luajit"
max_line_length = 120
exclude_files = { "scripts/types/ops.lua" }
-- What also runs on Lua 5.4 may use only what every Lua has.
files["scripts/neap"] = { std = "min" }
files["scripts/examples/hosts/love_*"] = { globals = { "love" } }
files["scripts/examples/hosts/neovim"] = { read_globals = { "vim" } }
files["spec"] = { std = "min+busted", read_globals = { table = { fields = { "move" } } } }
files["spec/fuzz"] = { std = "luajit" }
files["spec/cuda_*"] = { std = "luajit+busted" }
