/* Keeps a CUDA graph equal to the commands of the latest run. */
#include "runtime/cuda/replay.h"

#include "runtime/core/heap.h"
#include "runtime/cuda/faults.h"
#include "runtime/cuda/gpu.h"

enum { MOST_STEPS = 1 << 12, MOST_STEPS_IN_PROCESS = 1 << 16 };
/* Building costs several runs, so each graph that is lost makes the next wait longer, by runs. */
enum { REST_INCREASE = 8, LONGEST_REST = 1024 };

typedef struct step {
    gpu_command command; /* it owns a launch's argument */
    driver_node node;
} step;

struct replay {
    driver_graph graph;           /* kept, because it names the nodes */
    driver_executable executable; /* NULL until a run has built the whole graph */
    step *steps;
    size_t count, capacity;
    int64_t releases; /* the GPU's, when the graph was begun */
    int rest, next_rest;
    bool is_off;
    /* Of the run that is under way. */
    size_t held; /* steps */
    bool has_given_up, must_give_up;
    neap_status failure;
    account *owner;
    const scratch_room *room;
    const kernel_services *lender;
    kernel_services services;
};

static thread_local replay *current;
static atomic_size_t steps_in_process;

/* The first run is left alone: it may be the only one, and it measures the working memory. */
replay *replay_new(void) {
    replay *made = heap_alloc(1, sizeof *made);
    if (!made)
        return nullptr;
    const char *setting = getenv("NEAP_CUDA_GRAPHS");
    made->is_off = setting && strcmp(setting, "0") == 0;
    made->rest = 1;
    return made;
}

static void forget_command(const gpu_command *command) {
    if (command->kind == COMMAND_LAUNCH)
        free(command->data);
}

/* A graph that is still queued is freed when it is done. */
static void forget(replay *self) {
    if (self->graph && gpu_is_open() && driver.push_context(gpu.context) == 0) {
        if (self->executable)
            driver.destroy_executable(self->executable);
        driver.destroy_graph(self->graph);
        gpu_leave(NEAP_OK);
    }
    for (size_t i = 0; i < self->count; i++)
        forget_command(&self->steps[i].command);
    free(self->steps);
    steps_in_process -= self->count;
    self->graph = nullptr;
    self->executable = nullptr;
    self->steps = nullptr;
    self->count = self->capacity = self->held = 0;
}

void replay_free(replay *freed) {
    if (freed)
        forget(freed);
    free(freed);
}

static void lose_graph(replay *self) {
    forget(self);
    self->rest = self->next_rest;
    self->next_rest = (int)min_i64(2 * self->next_rest + REST_INCREASE, LONGEST_REST);
}

/* A failure here is never NEAP_NO_MEMORY, which would say that the op may be tried again. */
static void queue_held(replay *self) {
    for (size_t i = 0; i < self->held && !self->failure; i++) {
        bool done;
        if (command_queue(&self->steps[i].command, &done))
            self->failure = NEAP_DEVICE;
        else if (!done)
            self->failure = neap_fail(NEAP_DEVICE, "cuBLAS refused a product that it had accepted");
    }
}

static void give_up(replay *self) {
    queue_held(self);
    lose_graph(self);
    self->has_given_up = true;
}

bool replay_begin(replay *self, account *owner, const scratch_room *room) {
    /* The driver may tie a node to an allocation, which a new one at the same address would not replace. */
    if (self->graph && self->releases != gpu.releases)
        lose_graph(self);
    if (self->rest > 0) {
        self->rest--;
        return false;
    }
    if (self->is_off || gpu_enter())
        return false;
    if (!self->graph) {
        driver_graph made;
        if (!driver.parameter_info || driver.create_graph(&made, 0)) {
            lose_graph(self);
            gpu_leave(NEAP_OK);
            return false;
        }
        self->graph = made;
        self->releases = gpu.releases;
    }
    self->held = 0;
    self->has_given_up = self->must_give_up = false;
    self->failure = NEAP_OK;
    self->owner = owner;
    self->room = room;
    current = self;
    return true;
}

/* Memory from outside the room goes back when its kernel returns, and another thread could take it while
 * commands that use it were still held. */
static void *lend_scratch(kernel_call *call, int64_t bytes) {
    replay *self = current;
    void *lent = self->lender->scratch(call, bytes);
    self->must_give_up |=
        bytes > 0 && (uintptr_t)lent - (uintptr_t)self->room->data >= (uint64_t)self->room->bytes;
    return lent;
}

bool replay_admit(kernel_call *call) {
    replay *self = current;
    if (!self)
        return false;
    self->lender = call->services;
    self->services = *call->services;
    self->services.scratch = lend_scratch;
    call->services = &self->services;
    return true;
}

/* `kept` is of the same kind, or zeroed. */
static bool keep(gpu_command *kept, const gpu_command *command) {
    void *data = command->data;
    if (command->kind == COMMAND_LAUNCH) {
        data = kept->data && kept->bytes == command->bytes ? kept->data : heap_alloc(1, command->bytes);
        if (!data)
            return false;
        if (data != kept->data)
            free(kept->data);
        memcpy(data, command->data, command->bytes);
    }
    *kept = *command;
    kept->data = data;
    return true;
}

static bool add_step(replay *self, const gpu_command *command) {
    if (self->count == MOST_STEPS || steps_in_process >= MOST_STEPS_IN_PROCESS)
        return false;
    if (heap_reserve(&self->steps, &self->capacity, self->count + 1, sizeof *self->steps))
        return false;
    step *added = &self->steps[self->count];
    *added = (step){};
    if (!command_add_node(command, self->graph, self->count ? added[-1].node : nullptr, &added->node) ||
        !keep(&added->command, command))
        return false;
    self->count++;
    steps_in_process++;
    return true;
}

static bool update_step(const replay *self, step *own, const gpu_command *command) {
    return commands_equal(&own->command, command) ||
           (commands_alike(&own->command, command) &&
            command_set_node(command, self->executable, own->node) && keep(&own->command, command));
}

static bool measure_argument(gpu_command *launch, const step *last_time) {
    size_t offset, bytes;
    if (last_time && last_time->command.function == launch->function)
        bytes = last_time->command.bytes;
    else if (driver.parameter_info(launch->function, 0, &offset, &bytes))
        return false;
    launch->bytes = (int64_t)bytes;
    return true;
}

static bool hold(replay *self, gpu_command *command) {
    step *last_time = self->held < self->count ? &self->steps[self->held] : nullptr;
    if (self->must_give_up || (command->kind == COMMAND_LAUNCH && !measure_argument(command, last_time)))
        return false;
    const bool is_held =
        self->executable ? last_time && update_step(self, last_time, command) : add_step(self, command);
    self->held += is_held;
    return is_held;
}

neap_status replay_submit(gpu_command command, bool *done) {
    replay *self = current;
    *done = true;
    if (self && !self->has_given_up) {
        if (hold(self, &command))
            return NEAP_OK;
        give_up(self);
    }
    return self && self->failure ? self->failure : command_queue(&command, done);
}

static bool launch_graph(replay *self) {
    driver_executable executable = self->executable;
    if (self->held == 0 || self->held != self->count ||
        (!executable && driver.instantiate(&executable, self->graph, 0)))
        return false;
    self->executable = executable;
    if (driver.launch_graph(executable, gpu.stream))
        return false;
    int64_t launches = 0;
    for (size_t i = 0; i < self->count; i++)
        launches += self->steps[i].command.kind != COMMAND_CLEAR;
    gpu.launches += launches;
    gpu.replays++;
    self->next_rest -= self->next_rest > 0;
    return true;
}

neap_status replay_end(replay *self, bool is_whole) {
    if (!self->has_given_up && !(is_whole && launch_graph(self)))
        give_up(self);
    current = nullptr;
    faults_queued(self->owner);
    return gpu_leave(self->failure);
}
