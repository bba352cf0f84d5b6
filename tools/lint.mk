# The checks behind `make lint`. Read after the Makefile, whose flags they share.

C_FILES := $(shell find runtime kernels bindings scripts spec -name '*.[ch]' -o -name '*.cpp') \
    $(wildcard kernels/nvrtc/*.cu kernels/nvrtc/*.cuh)
SIMD_SOURCES := $(wildcard kernels/cpu/simd/*.c)
PLAIN_SOURCES := $(filter-out $(SIMD_SOURCES),$(filter %.c,$(C_FILES)))
TIDY_ISA := $(if $(filter avx2,$(ISAS)),avx2,baseline)
# At its default depth the analyzer takes longer than all the tests.
TIDY := clang-tidy-$(CLANG_VERSION) --quiet $(addprefix --extra-arg=,-Xclang -analyzer-config -Xclang max-nodes=30000)
# The analyzer does not know C23's va_start, and would take every va_list for unset.
TIDY += --extra-arg=-D__builtin_c23_va_start=__builtin_va_start

# Debian has no lua-language-server, so unless it is on the PATH it comes from conda-forge.
LUALS_HOME := $(BUILD)/luals
LUALS := $(or $(shell command -v lua-language-server),$(LUALS_HOME)/bin/lua-language-server)

TIDY_GOALS := $(PLAIN_SOURCES:%=tidy/%) $(foreach type,f32 i64,$(LOOPS_$(type):%=tidy-$(type)/%)) tidy-u8/bytes \
    $(patsubst %,tidy-lua5.4/bindings/%.c,collector errors values)

.PHONY: lint-all lint-format lint-warnings lint-lua lint-lua-types lint-scripts format-all

lint-all: lint-format lint-warnings lint-lua lint-lua-types lint-scripts $(TIDY_GOALS)
	@echo "lint: no findings"

lint-format:
	clang-format-$(CLANG_VERSION) --dry-run --Werror $(C_FILES)

format-all:
	clang-format-$(CLANG_VERSION) -i $(C_FILES)

# A build that is strict already is not made twice.
STRICT := $(if $(WERROR),$(BUILD),$(BUILD)/strict)

lint-warnings:
	$(MAKE) BUILD=$(STRICT) WERROR=-Werror installable emulator $(patsubst %.c,$(STRICT)/obj/%.o,$(wildcard spec/fuzz/*.c)) \
	    $(addprefix $(STRICT)/bin/,c-tests emulator-tests bench-runner bench-all-reduce bench-unordered-map.so)

# clang-tidy counts the warnings that it suppressed in system headers, so its output is shown only on failure.
quietly = output=$$($(1) 2>&1) || { echo "$$output"; exit 1; }

tidy/%:
	$(call quietly,$(TIDY) $* -- $(LANGUAGE) $(LUA_CFLAGS) $(MPI_CFLAGS))

tidy-lua5.4/%:
	$(call quietly,$(TIDY) $* -- $(LANGUAGE) $(call lua_cflags,lua5.4))

define tidy_simd_rule
tidy-$(1)/%:
	$$(call quietly,$$(TIDY) kernels/cpu/simd/$$*.c -- $$(LANGUAGE) $(call simd_flags,$(TIDY_ISA),$(1)))
endef
$(foreach type,$(TYPES),$(eval $(call tidy_simd_rule,$(type))))

lint-lua:
	$(call quietly,luacheck --no-color -q scripts spec tools *.rockspec)

$(LUALS_HOME)/bin/lua-language-server:
	command -v micromamba >/dev/null || { echo "Install lua-language-server, or micromamba to fetch it."; exit 1; }
	echo "Installing lua-language-server into $(LUALS_HOME)"
	micromamba create -q -y -p $(abspath $(LUALS_HOME)) -c conda-forge lua-language-server=3.17.1 >/dev/null

scripts/types/ops.lua: $(BUILD)/bin/neap tools/op_types.lua
	$(BUILD)/bin/neap tools/op_types.lua > $@

lint-lua-types: $(LUALS) scripts/types/ops.lua
	$(call quietly,$(LUALS) --check=. --checklevel=Warning --logpath=$(BUILD)/luals-log)

lint-scripts:
	shellcheck .ci/run tools/*.sh scripts/bench/*.sh tools/bundle/check tools/bundle/*.sh
	flake8 --max-line-length=120 scripts/bench
	$(call quietly,mypy --strict --ignore-missing-imports --cache-dir=$(BUILD)/mypy scripts/bench)
