# The libFuzzer program. Clang adds coverage to the readers alone, and the rest comes from the sanitizers' own build.

FUZZ_SOURCES := $(wildcard runtime/io/*.c) runtime/resources/list_bytes.c \
    $(patsubst %,runtime/boost/%.c,document forest model_read pack)
FUZZ_OBJECTS := $(call objects,$(addprefix covered/,$(FUZZ_SOURCES)) $(wildcard spec/fuzz/*.c)) \
    $(filter-out $(call objects,$(FUZZ_SOURCES)),$(RUNTIME))

$(BUILD)/obj/covered/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(CLANG) $(LANGUAGE) $(CODE) -fsanitize=fuzzer-no-link -DSMALLEST_PART=16 -O1 -g -MMD -MP -c $< -o $@

$(BUILD)/bin/fuzz-parser: $(FUZZ_OBJECTS)
	@mkdir -p $(@D)
	$(CLANG) $(CODE) -fsanitize=fuzzer $^ $(LIBS) -o $@
