/* Gives a command to CUDA: to the stream, or as a node of a graph.
 *
 * A launch is a kernel node. Anything else is captured by itself, as a child graph, since only cuBLAS knows
 * what a product launches. */
#include "runtime/cuda/command.h"

#include "runtime/cuda/blas.h"
#include "runtime/cuda/gpu.h"

/* Other threads go on using the shared stream, so captures take turns on one that never runs anything. */
static pthread_mutex_t capturing = PTHREAD_MUTEX_INITIALIZER;
static driver_stream capture_stream;

static unsigned clear(const gpu_command *command, driver_stream stream) {
    return driver.set_bytes(address_of(command->data), 0, command->bytes, stream);
}

neap_status command_queue(const gpu_command *command, bool *done) {
    *done = true;
    if (command->kind == COMMAND_CLEAR)
        return gpu_check(clear(command, gpu.stream), "clearing memory");
    if (command->kind == COMMAND_MULTIPLY)
        return blas_multiply(&command->product, done);
    gpu.launches++;
    return gpu_check(driver.launch(command->function, command->blocks, 1, 1, BLOCK_THREADS, 1, 1, 0,
                                   gpu.stream, (void **)&command->data, nullptr),
                     "launching a kernel");
}

bool commands_equal(const gpu_command *a, const gpu_command *b) {
    if (a->kind != b->kind || a->bytes != b->bytes)
        return false;
    if (a->kind == COMMAND_LAUNCH)
        return a->function == b->function && a->blocks == b->blocks &&
               memcmp(a->data, b->data, a->bytes) == 0;
    return a->kind == COMMAND_CLEAR ? a->data == b->data : blas_products_equal(&a->product, &b->product);
}

/* An update need not carry over all of a kernel's attributes, such as the clusters that cuBLAS uses. */
bool commands_alike(const gpu_command *a, const gpu_command *b) {
    return a->kind == b->kind &&
           (a->kind != COMMAND_MULTIPLY || blas_products_alike(&a->product, &b->product));
}

static bool capture_alone(const gpu_command *command, driver_graph *out) {
    const bool multiplies = command->kind == COMMAND_MULTIPLY;
    driver_stream stream = capture_stream;
    if (!stream && driver.create_stream(&stream, OUR_CU_STREAM_NON_BLOCKING))
        return false;
    capture_stream = stream;
    if ((multiplies && blas_prepare_capture(stream)) ||
        driver.begin_capture(stream, OUR_CU_STREAM_CAPTURE_MODE_THREAD_LOCAL))
        return false;
    const bool is_taken = multiplies ? blas_capture(&command->product) : clear(command, stream) == 0;
    if (driver.end_capture(stream, out))
        return false;
    if (!is_taken)
        driver.destroy_graph(*out);
    return is_taken;
}

static bool capture(const gpu_command *command, driver_graph *out) {
    pthread_mutex_lock(&capturing);
    const bool captured = capture_alone(command, out);
    pthread_mutex_unlock(&capturing);
    return captured;
}

static kernel_node describe_launch(const gpu_command *command) {
    return (kernel_node){command->function,
                         {command->blocks, 1, 1},
                         {BLOCK_THREADS, 1, 1},
                         .arguments = (void **)&command->data};
}

bool command_add_node(const gpu_command *command, driver_graph graph, driver_node previous,
                      driver_node *out) {
    const driver_node *after = previous ? &previous : nullptr;
    if (command->kind == COMMAND_LAUNCH) {
        const kernel_node launch = describe_launch(command);
        return driver.add_kernel(out, graph, after, after != nullptr, (const void *)&launch) == 0;
    }
    driver_graph child;
    if (!capture(command, &child))
        return false;
    const unsigned result = driver.add_child(out, graph, after, after != nullptr, child);
    driver.destroy_graph(child);
    return result == 0;
}

bool command_set_node(const gpu_command *command, driver_executable executable, driver_node node) {
    if (command->kind == COMMAND_LAUNCH) {
        const kernel_node launch = describe_launch(command);
        return driver.set_kernel(executable, node, (const void *)&launch) == 0;
    }
    driver_graph child;
    if (!capture(command, &child))
        return false;
    const unsigned result = driver.set_child(executable, node, child);
    driver.destroy_graph(child);
    return result == 0;
}
