# What only the executable has: the prompt and its help. libedit is opened at run time, so nothing links it.

PROGRAM_LIBRARY := $(sort $(wildcard scripts/repl/*.lua scripts/reference/*.lua))

$(BUILD)/obj/program_library.o: $(PROGRAM_LIBRARY) tools/embed.sh
	@mkdir -p $(@D)
	tools/embed.sh program_library $(PROGRAM_LIBRARY) > $(@:.o=.c)
	$(COMPILE) $(LUA_CFLAGS) --embed-dir=. -c $(@:.o=.c) -o $@

$(BUILD)/bin/neap: $(BUILD)/obj/program_library.o

.PHONY: annotations reference

FROM_REFERENCE = LUA_PATH='scripts/?.lua;scripts/?/init.lua' $(BUILD)/bin/neap

annotations: $(BUILD)/bin/neap
	@mkdir -p $(BUILD)/types
	$(FROM_REFERENCE) tools/annotations.lua $(BUILD)/types

reference: $(BUILD)/bin/neap
	$(FROM_REFERENCE) tools/reference_page.lua > $(BUILD)/reference.md
	mv $(BUILD)/reference.md docs/reference.md
