/* The GPU inside a host: one that uses CUDA itself, has threads, or forks. */
#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spec/c/check.h"

static neap_tensor *ones_on_gpu(neap_context *context, int64_t count) {
    return must_call(context, "ones", ARGS(SHAPE(count), neap_none(), neap_string("cuda")));
}

static bool gpu_counts(neap_context *context, int64_t count) {
    neap_tensor *ones = ones_on_gpu(context, count);
    const double product = take_real(must_call(context, "matmul", ARGS(neap_arg(ones), neap_arg(ones))));
    neap_release(ones);
    return product == (double)count;
}

CUDA_TEST(the_hosts_own_cuda_context_stays_current) {
    CHECK(gpu_counts(context, 3));
    void *library = dlopen("libcuda.so.1", RTLD_NOW), *own, *current;
    unsigned (*create)(void **, unsigned, int) = dlsym(library, "cuCtxCreate_v2");
    unsigned (*get_current)(void **) = dlsym(library, "cuCtxGetCurrent");
    unsigned (*destroy)(void *) = dlsym(library, "cuCtxDestroy_v2");
    CHECK(get_current(&current) == 0 && current == nullptr);
    CHECK(create(&own, 0, 0) == 0);
    CHECK(gpu_counts(context, 100000));
    neap_trim_memory();
    CHECK(get_current(&current) == 0 && current == own);
    CHECK(destroy(own) == 0 && gpu_counts(context, 5));
    dlclose(library);
}

static void *read_and_release(void *tensor) {
    CHECK(take_real(tensor) == 1);
    neap_trim_memory();
    return nullptr;
}

CUDA_TEST(a_tensor_may_outlive_its_context_and_die_on_another_thread) {
    neap_context *maker;
    pthread_t thread;
    CHECK(neap_context_new(&maker) == NEAP_OK);
    neap_tensor *ones = ones_on_gpu(maker, 3);
    neap_tensor *one = must_call(maker, "gather", ARGS(neap_arg(ones), neap_integer(1), SHAPE(2)));
    neap_release(ones);
    neap_context_free(maker);
    CHECK(pthread_create(&thread, nullptr, read_and_release, one) == 0 && pthread_join(thread, nullptr) == 0);
}

static void *count_often(void *unused) {
    neap_context *own;
    CHECK(neap_context_new(&own) == NEAP_OK);
    for (int i = 1; i <= 100; i++)
        CHECK(gpu_counts(own, i));
    neap_context_free(own);
    return unused;
}

CUDA_TEST(threads_share_the_stream_and_its_buffers) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        CHECK(pthread_create(&threads[i], nullptr, count_often, nullptr) == 0);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], nullptr);
}

CUDA_TEST(a_forked_child_is_refused_the_gpu_and_keeps_the_cpu) {
    neap_tensor *inherited = ones_on_gpu(context, 1), *made = nullptr;
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        const bool refused = neap_call(context, "neg", ARGS(neap_arg(inherited)), &made) == NEAP_DEVICE &&
                             error_has("child of a fork");
        neap_release(inherited);
        neap_trim_memory();
        _exit(!refused || take_real(must_call(context, "ones", ARGS(SHAPE(1)))) != 1);
    }
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    CHECK(take_real(inherited) == 1);
}
