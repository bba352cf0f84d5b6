# make test-clang and make test-arm64: the tests with another compiler, and for another processor under qemu.

.PHONY: test-clang test-arm64

test-clang:
	@tools/need.sh $(CLANG)
	@$(MAKE) test BUILD=$(BUILD)/clang CC=$(CLANG) WERROR=-Werror TEST_TARGETS="$(or $(TEST_TARGETS),best)"

ARM64 := $(BUILD)/arm64
ARM64_ROOT := $(abspath $(ARM64))/sysroot
ARM64_LIBRARIES := $(ARM64_ROOT)/usr/lib/aarch64-linux-gnu:$(ARM64_ROOT)/lib/aarch64-linux-gnu
ARM64_PACKAGES := libluajit-5.1-dev libluajit-5.1-2 libsleef-dev libsleef3 zlib1g-dev zlib1g \
    libjansson-dev libjansson4 libcsv-dev libcsv3 lua-filesystem lua-system lua-term

$(ARM64_ROOT)/unpacked: tools/ports.mk
	@tools/sysroot.sh arm64 $(@D) $(ARM64_PACKAGES)
	@touch $@

# Debian's cross GCC is too old to compile with, but it brings the linker and the start-up files.
ARM64_CC ?= $(CLANG) --target=aarch64-linux-gnu

test-arm64: $(ARM64_ROOT)/unpacked
	@tools/need.sh $(BUILD_PACKAGES) $(CLANG) lua-busted gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
	@$(MAKE) -s $(ARM64)/bin/c-tests $(ARM64)/bin/neap BUILD=$(ARM64) CC="$(ARM64_CC)" WERROR=-Werror MPI= \
	    CPPFLAGS="-isystem $(ARM64_ROOT)/usr/include -isystem $(ARM64_ROOT)/usr/include/aarch64-linux-gnu" \
	    LDFLAGS="-L$(ARM64_ROOT)/usr/lib/aarch64-linux-gnu -Wl,--disable-new-dtags,-rpath,$(ARM64_LIBRARIES)"
	@TEST_TARGETS=arm64 tools/test.sh $(ARM64)
