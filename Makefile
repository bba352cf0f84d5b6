# make        builds into build/
# make run    trains the example; make test; make lint; make fuzz; make bench, sweep or growth; make bundle.
#             These install what they lack.
# make install PREFIX=dir; make uninstall. See docs/install.md.
#
# LUAS="luajit lua5.4" picks the modules. BUILD=dir and SANITIZE=address,undefined (or thread) make a second build beside
# the first.

BUILD ?= build
CFLAGS ?= -O2 -g
GCC_VERSION := 16
CLANG_VERSION := 22
CLANG := clang-$(CLANG_VERSION)
MAKEFLAGS += --no-print-directory --no-builtin-rules
# Not with several goals, which must run in order.
ifeq ($(MAKELEVEL)$(word 2,$(MAKECMDGOALS)),0)
MAKEFLAGS += -j$(shell nproc)
endif

# The compiler is the user's to bring: the package gcc is too old in most releases.
BUILD_PACKAGES := libc6-dev binutils pkg-config libluajit-5.1-dev libsleef-dev zlib1g-dev \
    libjansson-dev libcsv-dev libdlpack-dev libedit-dev
RUN_PACKAGES := $(BUILD_PACKAGES) dataset-fashion-mnist
MPI_PACKAGES := libopenmpi-dev openmpi-bin
TEST_PACKAGES := $(BUILD_PACKAGES) $(MPI_PACKAGES) g++ luajit lua-busted lua5.4 liblua5.4-dev luarocks libpcre2-8-0
# The specs of these hosts run only where they are installed.
HOST_PACKAGES := love xvfb xauth neovim
LINT_PACKAGES := $(BUILD_PACKAGES) $(MPI_PACKAGES) g++ liblua5.4-dev clang-format-$(CLANG_VERSION) \
    clang-tidy-$(CLANG_VERSION) lua-check shellcheck flake8 mypy
FUZZ_PACKAGES := $(BUILD_PACKAGES) g++ $(CLANG) libclang-rt-$(CLANG_VERSION)-dev
BENCH_PACKAGES := $(BUILD_PACKAGES) python3-venv python3-dev g++

VERSION := $(shell sed -n 's/^.define NEAP_VERSION "\(.*\)"/\1/p' runtime/include/neap.h)
# Before 1.0, each minor version may change the binary interface.
ABI := $(basename $(VERSION))

# For each Lua: its name for pkg-config, its headers, its module's folder here, and its version in installed paths.
PACKAGE_luajit := luajit
PACKAGE_lua5.4 := $(shell for name in lua5.4 lua-5.4 lua54 lua; do \
    pkg-config --exists "$$name >= 5.4" "$$name < 5.5" 2>/dev/null && echo $$name && break; done)
HEADERS_luajit = $(shell pkg-config --cflags $(PACKAGE_luajit))
HEADERS_lua5.4 = $(shell pkg-config --cflags $(PACKAGE_lua5.4))
MODULE_luajit := $(BUILD)/lua/neap.so
MODULE_lua5.4 := $(BUILD)/lua5.4/neap.so
LUA_VERSION_luajit := 5.1
LUA_VERSION_lua5.4 := 5.4
# A module with a sanitizer cannot be loaded into a plain interpreter.
LUAS ?= luajit $(if $(SANITIZE),,$(if $(PACKAGE_lua5.4),lua5.4))

lua_cflags = $(patsubst -I%,-isystem %,$(HEADERS_$(1)))
LUA_CFLAGS = $(call lua_cflags,luajit)
LUA_LIBS = $(shell pkg-config --libs luajit)
LIBS := -lsleef -lz -ljansson -lcsv -lm -ldl -pthread

# CC, once it has proved new enough. It is asked on first use, so that goals which compile nothing need no compiler.
cc_is_recent = $(filter recent,$(shell printf '\043if %s\nrecent\n\043endif\n' \
    '__GNUC__ >= $(GCC_VERSION) || __clang_major__ >= $(CLANG_VERSION)' | $(CC) -E -P -x c - 2>/dev/null))
refuse_cc = $(error neap needs GCC $(GCC_VERSION) or Clang $(CLANG_VERSION), or later, but $(CC) is \
    $(or $(shell $(CC) --version 2>/dev/null | head -n 1),missing). Name one, as in CC=gcc-$(GCC_VERSION) or CC=$(CLANG))
RECENT_CC = $(eval RECENT_CC := $$(if $$(cc_is_recent),$$(CC),$$(refuse_cc)))$(RECENT_CC)

LANGUAGE := -std=gnu23 -D_GNU_SOURCE -I. -Iruntime/include -Wall -Wextra $(WERROR)
# Contraction is off so that a formula gives the same bits wherever it is inlined.
CODE := -fPIC -fvisibility=hidden -fno-plt -fno-semantic-interposition -fno-strict-aliasing -ffp-contract=off -fno-math-errno -pthread
ifdef SANITIZE
CODE += -fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer
endif
IS_GCC := $(if $(findstring clang,$(shell $(CC) --version 2>/dev/null)),,yes)
# An initializer that names one member of a union must clear the rest of it. Clang's always does.
WHOLE_UNIONS := $(if $(IS_GCC),-fzero-init-padding-bits=unions)
COMPILE = $(RECENT_CC) $(LANGUAGE) $(CODE) $(WHOLE_UNIONS) $(CPPFLAGS) $(CFLAGS) -MMD -MP
LINK = $(CC) $(CODE) $(CFLAGS) $(LDFLAGS)
# Workers may be asleep inside the library when a host closes it, so it must stay mapped.
SHARED := -shared -Wl,-z,nodelete

# The inner loops are compiled once for each instruction set and arithmetic type.
ISAS := baseline $(if $(findstring x86_64,$(shell $(CC) -dumpmachine 2>/dev/null)),avx2 avx512)
ISA_FLAGS_avx2 := -mavx2 -mfma -mf16c
ISA_FLAGS_avx512 := $(ISA_FLAGS_avx2) -mavx512f -mavx512bw -mavx512dq -mavx512vl -mprefer-vector-width=512
TYPES := f32 f64 i32 i64 i16 u8
LOOPS_i16 := convert map
LOOPS_u8 := $(LOOPS_i16) bytes
LOOPS_i32 := $(LOOPS_i16) fold gathered gemm gemv
LOOPS_i64 := $(LOOPS_i32)
LOOPS_f32 := $(LOOPS_i32) normalize step random norm planes attention
LOOPS_f64 := $(LOOPS_f32)
LOOPS_f32 += forest
LOOP_OPTIMIZATION := $(if $(SANITIZE),-O1,-O3) -g1 -fno-trapping-math
simd_flags = $(ISA_FLAGS_$(1)) -DSIMD_ISA=$(1) -DSIMD_TYPE=$(2) -DSIMD_$(2) -fwrapv

RUNTIME_SOURCES := $(wildcard runtime/*/*.c kernels/cpu/*.c kernels/cuda/*.c)
BINDING_SOURCES := $(wildcard bindings/*.c)
PROGRAM_SOURCES := $(wildcard bindings/program/*.c)
TEST_SOURCES := $(wildcard spec/c/*.c)
LUA_LIBRARY := $(sort $(wildcard scripts/neap/*.lua scripts/neap/*/*.lua))
DEVICE_SOURCES := runtime/include/neap.h $(sort $(wildcard kernels/nvrtc/*)) \
    $(patsubst %,kernels/%.h,attrs bins dtype forest formulas fused keys linspace philox updates weight_tree window)

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
RUNTIME := $(call objects,$(RUNTIME_SOURCES)) $(BUILD)/obj/device_sources.o \
    $(foreach isa,$(ISAS),$(foreach type,$(TYPES),$(LOOPS_$(type):%=$(BUILD)/obj/simd/$(isa)/$(type)/%.o)))
BINDING := $(call objects,$(BINDING_SOURCES)) $(BUILD)/obj/lua_library.o
BINDING_5_4 := $(call objects,$(BINDING_SOURCES:%=lua5.4/%)) $(BUILD)/obj/lua_library.o

# The runtime alone, and with the binding for each Lua. The executable is LuaJIT.
LIBRARIES = neap $(LUAS:%=neap-%)
PROGRAM = $(if $(filter luajit,$(LUAS)),$(BUILD)/bin/neap)

.PHONY: all packages run test lint format fuzz bench sweep growth clean
.DELETE_ON_ERROR:

all: $(PROGRAM) $(foreach name,$(LIBRARIES),$(BUILD)/lib/lib$(name).so $(BUILD)/lib/lib$(name).a) \
    $(foreach lua,$(LUAS),$(MODULE_$(lua)))

packages:
	@tools/need.sh $(sort $(RUN_PACKAGES) $(TEST_PACKAGES) $(HOST_PACKAGES) $(LINT_PACKAGES) $(FUZZ_PACKAGES))

run:
	@tools/need.sh $(RUN_PACKAGES)
	@$(MAKE) -s $(BUILD)/bin/neap
	@$(BUILD)/bin/neap scripts/examples/fashion_mnist.lua

test:
	@tools/need.sh $(TEST_PACKAGES)
	@$(MAKE) -s all emulator allocation-hosts $(BUILD)/bin/c-tests $(BUILD)/bin/emulator-tests
	@CC="$(CC)" SANITIZE="$(SANITIZE)" tools/test.sh $(BUILD)

lint:
	@tools/need.sh $(LINT_PACKAGES)
	@$(MAKE) -s -f Makefile -f tools/lint.mk lint-all

format:
	@$(MAKE) -s -f Makefile -f tools/lint.mk format-all

fuzz:
	@tools/need.sh $(FUZZ_PACKAGES)
	@$(MAKE) -s BUILD=$(BUILD)/asan SANITIZE=address,undefined emulator $(addprefix $(BUILD)/asan/bin/,neap fuzz-parser)
	@tools/fuzz.sh $(BUILD)/asan

bench_command = race.py $(BUILD) "$(ONLY)"
growth_command = growth.py $(BUILD) "$(ONLY)"
sweep_command = sweep.py $(BUILD) "$(ONLY)" $(or $(SHARE),1) $(or $(SEED),0)
bench sweep growth:
	@tools/need.sh $(BENCH_PACKAGES)
	@$(MAKE) -s $(BUILD)/bin/neap $(BUILD)/bin/bench-runner $(BUILD)/bin/bench-unordered-map.so
	@scripts/bench/run.sh $($@_command)

clean:
	rm -rf $(BUILD)

$(BUILD)/obj/bindings/%.o $(BUILD)/obj/spec/%.o: LANGUAGE += $(LUA_CFLAGS)
# It is only text, so it serves every Lua.
$(BUILD)/obj/lua_library.o: LANGUAGE += $(call lua_cflags,$(firstword $(LUAS)))

$(BUILD)/obj/spec/c/cuda_declarations.o: LANGUAGE += -idirafter $(or $(CUDA_HOME),/usr/local/cuda)/include

# On arm64, GCC would hoist so many loads in the product's inner loop that its sums spill. Clang lacks the flag.
$(BUILD)/obj/simd/%/gathered.o: CODE += $(if $(IS_GCC),-fno-schedule-insns)
$(BUILD)/obj/kernels/cpu/%.o: CODE += -ftree-vectorize -fno-trapping-math

$(BUILD)/obj/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

$(BUILD)/obj/lua5.4/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(COMPILE) $(call lua_cflags,lua5.4) -c $< -o $@

define simd_rule
$(BUILD)/obj/simd/$(1)/$(2)/%.o: kernels/cpu/simd/%.c Makefile
	@mkdir -p $$(@D)
	$$(COMPILE) $(LOOP_OPTIMIZATION) $(call simd_flags,$(1),$(2)) -c $$< -o $$@
endef
$(foreach isa,$(ISAS),$(foreach type,$(TYPES),$(eval $(call simd_rule,$(isa),$(type)))))

$(BUILD)/obj/lua_library.o: $(LUA_LIBRARY)
$(BUILD)/obj/device_sources.o: $(DEVICE_SOURCES)
$(BUILD)/obj/lua_library.o $(BUILD)/obj/device_sources.o: $(BUILD)/obj/%.o: tools/embed.sh
	@mkdir -p $(@D)
	tools/embed.sh $* $(if $(filter lua_library,$*),$(LUA_LIBRARY),$(DEVICE_SOURCES)) > $(@:.o=.c)
	$(COMPILE) --embed-dir=. -c $(@:.o=.c) -o $@

$(BUILD)/bin/neap: $(call objects,$(PROGRAM_SOURCES)) $(BINDING) $(RUNTIME)
$(BUILD)/bin/c-tests: $(call objects,$(TEST_SOURCES)) $(BINDING) $(RUNTIME)
$(BUILD)/bin/neap $(BUILD)/bin/c-tests:
	@mkdir -p $(@D)
	$(LINK) $^ $(LUA_LIBS) $(LIBS) -o $@

library_files = $(BUILD)/lib/lib$(1).so.$(ABI) $(BUILD)/lib/lib$(1).a
$(call library_files,neap): $(RUNTIME)
# Lua's own symbols come from the host.
$(call library_files,neap-luajit): $(BINDING) $(RUNTIME)
$(call library_files,neap-lua5.4): $(BINDING_5_4) $(RUNTIME)

$(BUILD)/lib/%.so.$(ABI):
	@mkdir -p $(@D)
	$(LINK) $(SHARED) -Wl,-Bsymbolic,-soname,$(@F) $^ $(LIBS) -o $@

$(BUILD)/lib/%.so: $(BUILD)/lib/%.so.$(ABI)
	ln -sf $(<F) $@

# One object in which only the public names are global, so that none collides with a host's.
$(BUILD)/lib/%.a:
	@mkdir -p $(@D)
	$(LD) -r $^ -o $(BUILD)/obj/$*.o
	objcopy --localize-hidden $(BUILD)/obj/$*.o
	rm -f $@
	$(AR) rcs $@ $(BUILD)/obj/$*.o

# A link, so that a host which has the library and also requires the module gets one runtime.
$(MODULE_luajit): $(BUILD)/lib/libneap-luajit.so.$(ABI)
$(MODULE_lua5.4): $(BUILD)/lib/libneap-lua5.4.so.$(ABI)
$(MODULE_luajit) $(MODULE_lua5.4):
	@mkdir -p $(@D)
	ln -sf ../lib/$(<F) $@

$(BUILD)/bin/bench-runner: $(call objects,$(wildcard scripts/bench/*.c)) $(BUILD)/lib/libneap.a
	@mkdir -p $(@D)
	$(LINK) $^ $(LIBS) -o $@

$(BUILD)/bin/bench-unordered-map.so: scripts/bench/unordered_map.cpp
	@mkdir -p $(@D)
	$(CXX) -std=c++23 -O3 -march=native -Wall -Wextra $(WERROR) -fPIC -shared $< -o $@

include spec/allocations/allocations.mk tools/ports.mk
include runtime/dist/mpi/mpi.mk spec/emulator/emulator.mk tools/bundle.mk tools/install.mk bindings/program/program.mk
include spec/fuzz/fuzz.mk

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
