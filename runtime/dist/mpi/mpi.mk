# The optional module that links MPI. It is built where pkg-config finds MPI; MPI= leaves it out.

MPI := $(shell for name in mpi-c ompi-c; do pkg-config --exists $$name 2>/dev/null && echo $$name && break; done)
MPI_CFLAGS = $(if $(MPI),$(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(MPI))))
MPI_LIBS = $(shell pkg-config --libs $(MPI))
MPI_FILE := libneap-mpi-$(VERSION).so
MPI_MODULE := $(if $(MPI),$(BUILD)/lib/$(MPI_FILE))

all: $(MPI_MODULE)
$(BUILD)/bin/neap: | $(MPI_MODULE)

$(BUILD)/obj/runtime/dist/mpi/%.o: LANGUAGE += $(MPI_CFLAGS)

$(BUILD)/lib/$(MPI_FILE): $(BUILD)/obj/runtime/dist/mpi/module.o
	@mkdir -p $(@D)
	$(LINK) $(SHARED) $^ $(MPI_LIBS) -o $@

$(BUILD)/obj/scripts/bench/dist/%.o: LANGUAGE += $(MPI_CFLAGS)

$(BUILD)/bin/bench-all-reduce: $(BUILD)/obj/scripts/bench/dist/all_reduce.o $(BUILD)/lib/libneap.a | $(MPI_MODULE)
	@mkdir -p $(@D)
	$(LINK) $^ $(MPI_LIBS) $(LIBS) -o $@
