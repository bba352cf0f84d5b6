-- For `luarocks make` in a checkout. See docs/install.md.
rockspec_format = "3.0"
package = "neap"
version = "dev-1"

source = { url = "git+file://." }

description = {
  summary = "A tensor runtime with gradients, for LuaJIT and Lua 5.4",
  labels = { "machine-learning", "math" },
}

supported_platforms = { "linux" }

-- 5.1 means LuaJIT. It is not named, because LuaRocks itself often runs on plain Lua 5.1 and shares its tree.
dependencies = { "lua >= 5.1, ~= 5.2, ~= 5.3, < 5.5" }

build = {
  type = "make",
  build_target = "rock",
  install_target = "install-rock",
  variables = { CFLAGS = "$(CFLAGS)", ROCK = "$(PREFIX)", ROCK_HEADERS = "$(LUA_INCDIR)" },
  copy_directories = { "docs" },
}
