/* What a host can give neap, and take back: memory, threads, time. */
#include <dlpack/dlpack.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "bindings/binding.h"
#include "spec/c/check.h"

static void count_call(void *calls) {
    ++*(int *)calls;
}

TEST(a_loan_is_given_back_once_by_revoking_or_by_its_last_tensor) {
    float numbers[] = {1, 2, 3, 4};
    int given_back = 0;
    const neap_loan loan = {numbers,        NEAP_FLOAT32, 1,          (int64_t[]){2},
                            (int64_t[]){2}, NEAP_CPU,     count_call, &given_back};
    for (int revokes = 0; revokes < 2; revokes++) {
        neap_tensor *lent, *sum;
        CHECK(neap_lend(context, &loan, &lent) == NEAP_OK);
        neap_tensor *view = must_call(context, "detach", ARGS(neap_arg(lent)));
        neap_release(lent);
        CHECK(take_real(must_call(context, "sum", ARGS(neap_arg(view)))) == 4 && given_back == revokes);
        if (revokes) {
            CHECK(neap_revoke(view) == NEAP_OK && given_back == 2);
            CHECK(neap_call(context, "sum", ARGS(neap_arg(view)), &sum) == NEAP_INVALID &&
                  error_has("revoked"));
        }
        neap_release(view);
        CHECK(given_back == revokes + 1);
    }
}

TEST(dlpack_carries_every_dtype_and_strides_both_ways) {
    for (neap_dtype dtype = 0; dtype < NEAP_DTYPE_COUNT; dtype++) {
        neap_tensor *whole =
            must_call(context, "ones", ARGS(SHAPE(3, 500), neap_string(neap_dtype_name(dtype))));
        neap_tensor *turned = must_call(context, "transpose",
                                        ARGS(neap_arg(whole), neap_integer(1), neap_integer(2))),
                    *back;
        DLManagedTensor *sent;
        CHECK(neap_to_dlpack(turned, &sent) == NEAP_OK);
        CHECK(sent->dl_tensor.data == neap_layout_of(whole)->data && sent->dl_tensor.strides[1] == 500);
        neap_release(turned);
        neap_release(whole);
        sent->dl_tensor.dtype.lanes = 4;
        CHECK(neap_from_dlpack(context, sent, &back) == NEAP_INVALID && error_has("4 lanes"));
        sent->dl_tensor.dtype.lanes = 1;
        CHECK(neap_from_dlpack(context, sent, &back) == NEAP_OK);
        CHECK(neap_layout_of(back)->dtype == dtype && neap_layout_of(back)->shape[0] == 500);
        CHECK(neap_to_dlpack(back, &sent) == NEAP_INVALID && error_has("lent"));
        neap_tensor *wide = must_call(context, "cast", ARGS(neap_arg(back), neap_string("float64")));
        CHECK(take_real(must_call(context, "sum", ARGS(neap_arg(wide)))) == 1500);
        neap_release(wide);
        neap_release(back);
    }
}

static void *allocate_counted(void *held, size_t bytes, size_t alignment) {
    void *memory = *(size_t *)held + bytes <= 1 << 20 ? aligned_alloc(alignment, bytes) : nullptr;
    *(size_t *)held += memory ? bytes : 0;
    return memory;
}

static void release_counted(void *held, void *memory, size_t bytes) {
    *(size_t *)held -= bytes;
    free(memory);
}

TEST(a_hosts_allocator_holds_the_elements_and_may_refuse) {
    size_t held = 0;
    CHECK(neap_set_allocator(&(neap_allocator){allocate_counted, release_counted, &held}) == NEAP_OK);
    neap_tensor *made = must_call(context, "ones", ARGS(SHAPE(1000))), *refused;
    CHECK(held >= 4000);
    CHECK(neap_call(context, "ones", ARGS(SHAPE(1 << 20)), &refused) == NEAP_NO_MEMORY);
    CHECK(neap_set_allocator(nullptr) == NEAP_INVALID && error_has("in use"));
    neap_release(made);
    CHECK(neap_set_allocator(nullptr) == NEAP_OK && held == 0);
}

typedef struct host_task {
    void (*work)(void *argument, int index);
    void *argument;
    int index;
} host_task;

static void *run_task(void *own) {
    const host_task *task = own;
    task->work(task->argument, task->index);
    return nullptr;
}

enum { HOST_THREADS = 3 };

static void run_on_new_threads(void *runs, int count, void (*work)(void *, int), void *argument) {
    pthread_t threads[HOST_THREADS] = {};
    host_task tasks[HOST_THREADS];
    count_call(runs);
    for (int i = 0; i < count && CHECK(count <= HOST_THREADS); i++) {
        tasks[i] = (host_task){work, argument, i};
        CHECK(pthread_create(&threads[i], nullptr, run_task, &tasks[i]) == 0);
    }
    for (int i = 0; i < count && count <= HOST_THREADS; i++)
        pthread_join(threads[i], nullptr);
}

TEST(a_hosts_job_system_gives_the_same_bits) {
    int runs = 0;
    CHECK(neap_set_threads(context, HOST_THREADS) == NEAP_OK);
    neap_tensor *x = must_call(context, "randn", ARGS(SHAPE(300, 300)));
    neap_tensor *own = must_call(context, "matmul", ARGS(neap_arg(x), neap_arg(x)));
    neap_set_job_system(&(neap_job_system){run_on_new_threads, &runs});
    neap_tensor *hosted = must_call(context, "matmul", ARGS(neap_arg(x), neap_arg(x)));
    neap_set_job_system(nullptr);
    CHECK(runs > 0 &&
          memcmp(neap_layout_of(own)->data, neap_layout_of(hosted)->data, sizeof(float[300][300])) == 0);
    neap_release(hosted);
    neap_release(own);
    neap_release(x);
}

/* Counts its runs in the flag, so the first one raises it. */
static void run_and_interrupt(void *flag, [[maybe_unused]] int count, void (*work)(void *, int),
                              void *argument) {
    count_call(flag);
    work(argument, 0);
}

TEST(an_interrupt_stops_a_long_product_part_way) {
    int flag = 0;
    neap_tensor *one = must_call(context, "ones", ARGS(SHAPE(1))), *result;
    neap_tensor *x = must_call(context, "expand", ARGS(neap_arg(one), SHAPE(4096, 4096)));
    CHECK(neap_set_threads(context, 2) == NEAP_OK);
    neap_set_interrupt(context, &flag);
    neap_set_job_system(&(neap_job_system){run_and_interrupt, &flag});
    CHECK(neap_call(context, "matmul", ARGS(neap_arg(x), neap_arg(x)), &result) == NEAP_INTERRUPTED);
    neap_set_job_system(nullptr);
    CHECK(flag == 1 && error_has("matmul: interrupted"));
    CHECK(neap_call(context, "fill_", ARGS(neap_arg(one), neap_real(2)), nullptr) == NEAP_INTERRUPTED);
    flag = 0;
    CHECK(take_real(must_call(context, "sum", ARGS(neap_arg(one)))) == 1);
    neap_release(x);
    neap_release(one);
}

TEST(a_host_passes_tensors_to_lua_and_back) {
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    CHECK(!neap_lua_context(L));
    neap_lua_withhold(L, NEAP_LUA_ALL);
    CHECK(neap_lua_context(L) && luaL_loadstring(L, "return ... * 3, pcall(require, 'neap.pointer')") == 0);
    neap_tensor *given = must_call(context, "ones", ARGS(SHAPE(1)));
    neap_lua_push(L, given);
    neap_release(given);
    CHECK(lua_pcall(L, 1, 2, 0) == 0 && !lua_toboolean(L, -1) && !neap_lua_to(L, -1));
    neap_tensor *result = neap_retain(neap_lua_to(L, -2));
    lua_close(L);
    CHECK(take_real(result) == 3);
}

TEST(closing_a_state_ends_the_loans_that_it_anchors) {
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    lua_pushcfunction(L, luaopen_neap_pointer);
    lua_setglobal(L, "open");
    CHECK(luaL_dostring(L, "kept = open().wrap(require('ffi').new 'float[4]', { 4 }) collectgarbage()") == 0);
    lua_close(L);
}
