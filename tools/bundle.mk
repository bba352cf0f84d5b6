# make bundle builds $(BUILD)/bundle, which tests and times neap on a bare GPU host. See docs/bundle.md.

BUNDLE_PACKAGES := $(TEST_PACKAGES) lua-dkjson patchelf
CASES ?= $(wildcard ../shared/cases)

.PHONY: bundle
bundle:
	@tools/need.sh $(BUNDLE_PACKAGES)
	@$(MAKE) -s $(addprefix $(BUILD)/bin/,neap c-tests bench-runner) $(BUILD)/lua/neap.so
	@tools/bundle/assemble.sh "$(BUILD)" "$(CASES)"
