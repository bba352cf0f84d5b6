# make        builds into build/
# make run    trains the example; make test; make lint; make bench; make bundle. These install what they lack.
#
# BUILD=dir and SANITIZE=address,undefined (or thread) make a second build beside the first.

BUILD ?= build
CFLAGS ?= -O2 -g
MAKEFLAGS += --no-print-directory --no-builtin-rules
# Not with several goals, which must run in order.
ifeq ($(MAKELEVEL)$(word 2,$(MAKECMDGOALS)),0)
MAKEFLAGS += -j$(shell nproc)
endif

BUILD_PACKAGES := gcc libc6-dev binutils pkg-config libluajit-5.1-dev libsleef-dev zlib1g-dev \
    libjansson-dev libcsv-dev
RUN_PACKAGES := $(BUILD_PACKAGES) dataset-fashion-mnist
TEST_PACKAGES := $(BUILD_PACKAGES) g++ luajit lua-busted
LINT_PACKAGES := $(BUILD_PACKAGES) g++ clang-format clang-tidy lua-check shellcheck flake8 mypy
BENCH_PACKAGES := $(BUILD_PACKAGES) python3-venv python3-dev g++

LUA_CFLAGS = $(patsubst -I%,-isystem %,$(shell pkg-config --cflags luajit))
LUA_LIBS = $(shell pkg-config --libs luajit)
LIBS := -lsleef -lz -ljansson -lcsv -lm -ldl -pthread

LANGUAGE := -std=gnu11 -D_GNU_SOURCE -I. -Iruntime/include -Wall -Wextra $(WERROR)
# Contraction is off so that a formula gives the same bits wherever it is inlined.
CODE := -fPIC -fvisibility=hidden -fno-plt -fno-semantic-interposition -fno-strict-aliasing -ffp-contract=off -fno-math-errno -pthread
ifdef SANITIZE
CODE += -fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer
endif
COMPILE = $(CC) $(LANGUAGE) $(CODE) $(CPPFLAGS) $(CFLAGS) -MMD -MP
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
LOOP_OPTIMIZATION := $(if $(SANITIZE),-O1,-O3) -g1 -fno-trapping-math
simd_flags = $(ISA_FLAGS_$(1)) -DSIMD_ISA=$(1) -DSIMD_TYPE=$(2) -DSIMD_$(2) -fwrapv

RUNTIME_SOURCES := $(wildcard runtime/*/*.c kernels/cpu/*.c kernels/cuda/*.c)
BINDING_SOURCES := $(wildcard bindings/*.c)
PROGRAM_SOURCES := $(wildcard bindings/program/*.c)
TEST_SOURCES := $(wildcard spec/c/*.c)
LUA_LIBRARY := $(sort $(wildcard scripts/neap/*.lua scripts/neap/*/*.lua))
DEVICE_SOURCES := runtime/include/neap.h $(sort $(wildcard kernels/nvrtc/*)) \
    $(patsubst %,kernels/%.h,attrs dtype formulas fused keys linspace philox updates weight_tree window)

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
RUNTIME := $(call objects,$(RUNTIME_SOURCES)) $(BUILD)/obj/device_sources.o \
    $(foreach isa,$(ISAS),$(foreach type,$(TYPES),$(LOOPS_$(type):%=$(BUILD)/obj/simd/$(isa)/$(type)/%.o)))
BINDING := $(call objects,$(BINDING_SOURCES)) $(BUILD)/obj/lua_library.o

.PHONY: all packages run test lint format bench clean
.DELETE_ON_ERROR:

all: $(BUILD)/bin/neap $(BUILD)/lib/libneap.so $(BUILD)/lib/libneap.a $(BUILD)/lua/neap.so

packages:
	@tools/need.sh $(sort $(RUN_PACKAGES) $(TEST_PACKAGES) $(LINT_PACKAGES))

run:
	@tools/need.sh $(RUN_PACKAGES)
	@$(MAKE) -s $(BUILD)/bin/neap
	@$(BUILD)/bin/neap scripts/examples/fashion_mnist.lua

test:
	@tools/need.sh $(TEST_PACKAGES)
	@$(MAKE) -s all emulator $(BUILD)/bin/c-tests $(BUILD)/bin/emulator-tests
	@CC="$(CC)" SANITIZE="$(SANITIZE)" tools/test.sh $(BUILD)

lint:
	@tools/need.sh $(LINT_PACKAGES)
	@$(MAKE) -s -f Makefile -f tools/lint.mk lint-all

format:
	@$(MAKE) -s -f Makefile -f tools/lint.mk format-all

bench:
	@tools/need.sh $(BENCH_PACKAGES)
	@$(MAKE) -s $(BUILD)/bin/neap $(BUILD)/bin/bench-runner $(BUILD)/bin/bench-unordered-map.so
	@scripts/bench/run.sh $(BUILD) "$(ONLY)"

clean:
	rm -rf $(BUILD)

$(BUILD)/obj/bindings/%.o $(BUILD)/obj/spec/%.o $(BUILD)/obj/lua_library.o: LANGUAGE += $(LUA_CFLAGS)

$(BUILD)/obj/spec/c/cuda_declarations.o: LANGUAGE += -idirafter $(or $(CUDA_HOME),/usr/local/cuda)/include

$(BUILD)/obj/kernels/cpu/%.o: CODE += -ftree-vectorize -fno-trapping-math

$(BUILD)/obj/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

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
	$(COMPILE) -c $(@:.o=.c) -o $@

$(BUILD)/bin/neap: $(call objects,$(PROGRAM_SOURCES)) $(BINDING) $(RUNTIME)
$(BUILD)/bin/c-tests: $(call objects,$(TEST_SOURCES)) $(BINDING) $(RUNTIME)
$(BUILD)/bin/neap $(BUILD)/bin/c-tests:
	@mkdir -p $(@D)
	$(LINK) $^ $(LUA_LIBS) $(LIBS) -o $@

$(BUILD)/lib/libneap.so: $(RUNTIME)
# Lua's own symbols come from the host.
$(BUILD)/lua/neap.so: $(BINDING) $(RUNTIME)
$(BUILD)/lib/libneap.so $(BUILD)/lua/neap.so:
	@mkdir -p $(@D)
	$(LINK) $(SHARED) -Wl,-Bsymbolic $^ $(LIBS) -o $@

# One object in which only the public names are global, so that none collides with a host's.
$(BUILD)/lib/libneap.a: $(RUNTIME)
	@mkdir -p $(@D)
	$(LD) -r $^ -o $(BUILD)/obj/neap.o
	objcopy --localize-hidden $(BUILD)/obj/neap.o
	$(AR) rcs $@ $(BUILD)/obj/neap.o

$(BUILD)/bin/bench-runner: $(call objects,$(wildcard scripts/bench/*.c)) $(BUILD)/lib/libneap.a
	@mkdir -p $(@D)
	$(LINK) $^ $(LIBS) -o $@

$(BUILD)/bin/bench-unordered-map.so: scripts/bench/unordered_map.cpp
	@mkdir -p $(@D)
	$(CXX) -std=c++17 -O3 -march=native -Wall -Wextra $(WERROR) -fPIC -shared $< -o $@

include spec/emulator/emulator.mk tools/bundle.mk
-include bindings/program/program.mk

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
