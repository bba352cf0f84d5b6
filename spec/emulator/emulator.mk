# make emulator builds stand-ins for libcuda, NVRTC and cuBLAS into $(BUILD)/emulator. See docs/emulator.md.

EMULATOR := $(BUILD)/emulator
EMULATOR_LIBRARIES := $(EMULATOR)/libcuda.so.1 $(EMULATOR)/libnvrtc.so.13 $(EMULATOR)/libcublas.so.13
EMULATOR_PRELUDE := $(patsubst spec/emulator/%,$(EMULATOR)/%,$(wildcard spec/emulator/device/*.h))

# Never with a sanitizer, which could not follow the fibers. A host that has one loads these as they are.
EMULATOR_FLAGS := -std=gnu23 -D_GNU_SOURCE -I. -Wall -Wextra $(WERROR) -O2 -g -ftree-vectorize -fPIC \
    -fvisibility=hidden -fno-plt -fno-strict-aliasing -pthread
emulator_objects = $(patsubst spec/emulator/%.c,$(BUILD)/obj/emulator/%.o,$(wildcard $(1:%=spec/emulator/%.c)))

.PHONY: emulator
emulator: $(EMULATOR_LIBRARIES) $(EMULATOR_PRELUDE)

$(BUILD)/obj/emulator/%.o: spec/emulator/%.c spec/emulator/emulator.mk
	@mkdir -p $(@D)
	$(RECENT_CC) $(EMULATOR_FLAGS) -MMD -MP -c $< -o $@

# gold links a kernel a little sooner.
$(BUILD)/obj/emulator/nvrtc/host.o: EMULATOR_FLAGS += $(if $(shell command -v ld.gold),-DEMULATOR_HAS_GOLD)
$(BUILD)/obj/emulator/cublas/gemm.o: EMULATOR_FLAGS += -ffp-contract=fast

$(EMULATOR)/libcuda.so.1: $(call emulator_objects,driver/* image support)
$(EMULATOR)/libnvrtc.so.13: $(call emulator_objects,nvrtc/* image support)
$(EMULATOR)/libcublas.so.13: $(call emulator_objects,cublas/* support) $(EMULATOR)/libcuda.so.1
$(EMULATOR_LIBRARIES):
	@mkdir -p $(@D)
	$(CC) -shared -Wl,-soname,$(@F),-z,nodelete,-z,defs,-Bsymbolic $^ -ldl -lm -pthread -o $@

$(EMULATOR)/device/%.h: spec/emulator/device/%.h
	@mkdir -p $(@D)
	cp $< $@

# An RPATH, unlike a RUNPATH, comes before a real driver in LD_LIBRARY_PATH.
$(BUILD)/bin/emulator-tests: $(call emulator_objects,tests/* support) $(EMULATOR_LIBRARIES) | $(EMULATOR_PRELUDE)
	@mkdir -p $(@D)
	$(CC) $(if $(SANITIZE),-fsanitize=$(SANITIZE)) $^ -Wl,--disable-new-dtags,-rpath,'$$ORIGIN/../emulator' \
	    -lm -pthread -o $@

-include $(wildcard $(BUILD)/obj/emulator/*.d $(BUILD)/obj/emulator/*/*.d)
