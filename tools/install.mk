# make install, make uninstall, and the two steps of the rockspec. See docs/install.md.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share

PUBLIC_HEADERS := $(wildcard runtime/include/*.h)
# They come from the executable, so a build without it has none.
ANNOTATIONS = $(if $(PROGRAM),$(BUILD)/types.made)

# The loader does not search most prefixes, or not before ldconfig has run.
RPATH ?= $(if $(filter /usr,$(PREFIX)),,-Wl,-rpath,$${libdir})

# Usage: library_paths,NAME and module_path,LUA. Quoted, for the shell.
library_paths = $(foreach file,lib$(1).so.$(ABI) lib$(1).so lib$(1).a pkgconfig/$(1).pc,"$(DESTDIR)$(LIBDIR)/$(file)")
module_path = "$(DESTDIR)$(LIBDIR)/lua/$(LUA_VERSION_$(1))/neap.so"

# Usage: install_library,NAME,LUA, where the runtime alone has no Lua.
define install_library
install -m 755 $(BUILD)/lib/lib$(1).so.$(ABI) "$(DESTDIR)$(LIBDIR)"
install -m 644 $(BUILD)/lib/lib$(1).a "$(DESTDIR)$(LIBDIR)"
ln -sf lib$(1).so.$(ABI) "$(DESTDIR)$(LIBDIR)/lib$(1).so"
printf '%s\n' 'prefix=$(PREFIX)' 'libdir=$(subst $(PREFIX)/,$${prefix}/,$(LIBDIR))' \
    'includedir=$(subst $(PREFIX)/,$${prefix}/,$(INCLUDEDIR))' '' 'Name: $(1)' \
    'Description: A tensor runtime$(if $(2), with its module for $(2))' 'Version: $(VERSION)' \
    'Requires: $(PACKAGE_$(2))' 'Cflags: "-I$${includedir}"' 'Libs: "-L$${libdir}" $(RPATH:%="%") -l$(1)' \
    'Libs.private: $(LIBS)' | install -m 644 /dev/stdin "$(DESTDIR)$(LIBDIR)/pkgconfig/$(1).pc"

endef

define install_module
install -d "$(DESTDIR)$(LIBDIR)/lua/$(LUA_VERSION_$(1))"
ln -sf ../../libneap-$(1).so.$(ABI) $(call module_path,$(1))

endef

# Usage: install_tree,FROM,NAME. Into neap's own folder of data, which keeps no file of an earlier version.
define install_tree
rm -rf "$(DESTDIR)$(DATADIR)/neap/$(2)"
cp -R $(1) "$(DESTDIR)$(DATADIR)/neap/$(2)"
chmod -R u=rwX,go=rX "$(DESTDIR)$(DATADIR)/neap/$(2)"
endef

.PHONY: installable install install-all-but-modules uninstall rock install-rock

$(BUILD)/types.made: $(BUILD)/bin/neap tools/annotations.lua
	$(MAKE) annotations
	touch $@

installable: all $(ANNOTATIONS)

install-all-but-modules: installable
	install -d "$(DESTDIR)$(INCLUDEDIR)" "$(DESTDIR)$(LIBDIR)/pkgconfig" "$(DESTDIR)$(DATADIR)/neap"
	install -m 644 $(PUBLIC_HEADERS) "$(DESTDIR)$(INCLUDEDIR)"
	$(call install_library,neap)
	$(foreach lua,$(LUAS),$(call install_library,neap-$(lua),$(lua)))
	$(if $(MPI_MODULE),install -m 755 $(MPI_MODULE) "$(DESTDIR)$(LIBDIR)")
	$(call install_tree,scripts/examples,examples)
	$(if $(PROGRAM),install -D -m 755 $(PROGRAM) "$(DESTDIR)$(BINDIR)/neap")
	$(if $(ANNOTATIONS),$(call install_tree,$(BUILD)/types,types))

install: install-all-but-modules
	$(foreach lua,$(LUAS),$(call install_module,$(lua)))

# For every Lua, whichever this machine can build for today.
uninstall:
	rm -f "$(DESTDIR)$(BINDIR)/neap" $(foreach file,$(notdir $(PUBLIC_HEADERS)),"$(DESTDIR)$(INCLUDEDIR)/$(file)") \
	    $(call library_paths,neap) "$(DESTDIR)$(LIBDIR)/$(MPI_FILE)" \
	    $(foreach lua,luajit lua5.4,$(call library_paths,neap-$(lua)) $(call module_path,$(lua)))
	rm -rf "$(DESTDIR)$(DATADIR)/neap"

# LuaRocks names a folder of headers. For 5.1 they may be those of plain Lua, and then pkg-config finds LuaJIT's.
ROCK_LUA = $(if $(shell grep -E 'define\s+LUA_VERSION_NUM\s+504' "$(ROCK_HEADERS)/lua.h"),lua5.4,luajit)
ROCK_SETTINGS = LUAS=$(ROCK_LUA) \
    $(if $(filter lua5.4,$(ROCK_LUA))$(wildcard $(ROCK_HEADERS)/luajit.h),HEADERS_$(ROCK_LUA)=-I$(ROCK_HEADERS))

rock:
	@$(MAKE) -s installable $(ROCK_SETTINGS)

# LuaRocks moves all of a rock's lib/ among the Lua modules: so the module is a copy, and the rest goes under c/.
install-rock:
	@$(MAKE) -s install-all-but-modules $(ROCK_SETTINGS) \
	    DESTDIR= PREFIX="$(ROCK)/c" BINDIR="$(ROCK)/bin" DATADIR="$(ROCK)/share" \
	    LIBDIR="$(ROCK)/c/lib" INCLUDEDIR="$(ROCK)/c/include"
	@install -D -m 755 $(MODULE_$(ROCK_LUA)) "$(ROCK)/lib/neap.so"
	@$(if $(MPI_MODULE),install -m 755 $(MPI_MODULE) "$(ROCK)/lib")
