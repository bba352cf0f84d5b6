# The host that fails each allocation under a script, for each Lua.

ALLOCATION_HOSTS = $(LUAS:%=$(BUILD)/bin/allocation-tests-%)

.PHONY: allocation-hosts
allocation-hosts: $(ALLOCATION_HOSTS)

$(BUILD)/bin/allocation-tests-luajit: $(call objects,spec/allocations/host.c) $(BINDING)
$(BUILD)/bin/allocation-tests-lua5.4: $(call objects,lua5.4/spec/allocations/host.c) $(BINDING_5_4)
$(ALLOCATION_HOSTS): $(BUILD)/bin/allocation-tests-%: $(call objects,spec/c/main.c) $(RUNTIME)
	@mkdir -p $(@D)
	$(LINK) $^ $(shell pkg-config --libs $(PACKAGE_$*)) $(LIBS) -o $@
