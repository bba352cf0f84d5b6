/* Kernels: the language, and planted bugs, each of which must show after its correct version has passed. */
#include "spec/emulator/tests/check.h"

static bool all_equal(CUdeviceptr address, int count, int expected) {
    const int *values = download(address, count * sizeof *values);
    for (int i = 0; i < count; i++)
        if (values[i] != expected)
            return false;
    return true;
}

static bool broadcast_works(int blocks, int writer, bool bug) {
    CUdeviceptr out = allocate(sizeof(int) * 64 * blocks);
    OK(LAUNCH("broadcast", blocks, 64, 0, &out, &writer, INT(bug)));
    return all_equal(out, 64 * blocks, 7);
}

TEST(a_missing_barrier_shows_within_two_launches) {
    start();
    for (int writer = 0; writer < 64; writer += 63) {
        CHECK(broadcast_works(1, writer, false) + broadcast_works(1, writer, false) == 2);
        CHECK(broadcast_works(1, writer, true) + broadcast_works(1, writer, true) == 1);
    }
}

TEST(a_missing_barrier_shows_within_two_blocks) {
    start();
    for (int writer = 0; writer < 64; writer += 63)
        CHECK(broadcast_works(2, writer, false) && !broadcast_works(2, writer, true));
}

TEST(the_order_can_be_forward) {
    setenv("NEAP_EMULATOR_ORDER", "forward", 1);
    start();
    CHECK(broadcast_works(2, 0, true) && !broadcast_works(1, 63, true));
}

TEST(the_order_can_be_reverse) {
    setenv("NEAP_EMULATOR_ORDER", "reverse", 1);
    start();
    CHECK(broadcast_works(2, 63, true) && !broadcast_works(1, 0, true));
}

TEST(a_missing_barrier_before_reuse_shows) {
    start();
    CUdeviceptr out = allocate(64 * sizeof(int));
    for (int bug = 0; bug < 2; bug++) {
        OK(LAUNCH("reuse_shared", 1, 64, 0, &out, &bug));
        CHECK(all_equal(out, 64, 3) == !bug);
    }
}

TEST(lanes_do_not_run_in_step) {
    start();
    CUdeviceptr out = allocate(32 * sizeof(int));
    for (int bug = 0; bug < 2; bug++) {
        OK(LAUNCH("swap_lanes", 1, 32, 0, &out, &bug));
        const int *values = download(out, 32 * sizeof(int));
        CHECK((values[0] == 1 && values[1] == 0) == !bug);
    }
}

TEST(blocks_run_in_both_orders) {
    start();
    int successes = 0;
    for (int i = 0; i < 2; i++) {
        CUdeviceptr out = allocate(3 * sizeof(int));
        OK(LAUNCH("follow_first_block", 3, 1, 0, &out));
        successes += all_equal(out, 3, 7);
    }
    CHECK(successes == 1);
}

TEST(each_block_finds_garbage_in_shared_memory) {
    start();
    CUdeviceptr out = allocate(2 * sizeof(int));
    for (int bug = 0; bug < 2; bug++) {
        OK(LAUNCH("count_in_shared", 2, 40, 0, &out, &bug));
        const int *counts = download(out, 2 * sizeof(int));
        CHECK((counts[0] == 40) == !bug && (counts[1] == 40) == !bug);
    }
}

TEST(an_over_read_is_a_sticky_error) {
    start();
    CUdeviceptr from = upload_sequence(100), to = allocate(101 * sizeof(int));
    OK(LAUNCH("copy", 1, 128, 0, &to, &from, INT(100)));
    CHECK(((const int *)download(to, 100 * sizeof(int)))[99] == 99);
    OK(LAUNCH("copy", 1, 128, 0, &to, &from, INT(101)));
    CHECK(faults(CUDA_ERROR_ILLEGAL_ADDRESS,
                 "copy, block (0, 0, 0), thread (100, 0, 0): reads 4 bytes at offset 400"));
    CHECK(cuStreamSynchronize(stream) == CUDA_ERROR_ILLEGAL_ADDRESS);
    CHECK(cuMemAlloc_v2(&to, 4) == CUDA_ERROR_ILLEGAL_ADDRESS);
}

TEST(a_write_past_a_whole_page_faults) {
    start();
    CUdeviceptr to = allocate(1024 * sizeof(int)), from = upload_sequence(1025);
    OK(LAUNCH("copy", 5, 256, 0, &to, &from, INT(1024)));
    OK(cuStreamSynchronize(stream));
    OK(LAUNCH("copy", 5, 256, 0, &to, &from, INT(1025)));
    CHECK(faults(CUDA_ERROR_ILLEGAL_ADDRESS, "writes 4 bytes at offset 4096"));
}

TEST(a_read_before_an_allocation_faults) {
    start();
    CUdeviceptr to = allocate(1024 * sizeof(int)), from = upload_sequence(4);
    OK(LAUNCH("copy", 1, 1, 0, &to, &from, INT(1)));
    OK(cuStreamSynchronize(stream));
    from -= sizeof(int);
    OK(LAUNCH("copy", 1, 1, 0, &to, &from, INT(1)));
    CHECK(faults(CUDA_ERROR_ILLEGAL_ADDRESS, "reads 4 bytes"));
}

TEST(an_over_read_by_memcpy_faults) {
    start();
    CUdeviceptr from = upload_sequence(10), to = allocate(64);
    OK(LAUNCH("copy_bytes", 1, 1, 0, &to, &from, INT(40)));
    CHECK(((const int *)download(to, 40))[9] == 9);
    OK(LAUNCH("copy_bytes", 1, 1, 0, &to, &from, INT(41)));
    CHECK(faults(CUDA_ERROR_ILLEGAL_ADDRESS, "41 bytes at offset 0"));
}

TEST(memcpy_of_a_word_needs_no_alignment_but_stays_in_bounds) {
    start();
    CUdeviceptr from = upload_sequence(2) + 3, to = allocate(4);
    OK(LAUNCH("copy_word", 1, 1, 0, &to, &from));
    CHECK(all_equal(to, 1, 0x100));
    from += 2;
    OK(LAUNCH("copy_word", 1, 1, 0, &to, &from));
    CHECK(faults(CUDA_ERROR_ILLEGAL_ADDRESS, "4 bytes at offset 5"));
}

TEST(a_misaligned_vector_faults) {
    start();
    CUdeviceptr to = allocate(16), from = upload_sequence(12) + 16;
    OK(LAUNCH("copy_quad", 1, 1, 0, &to, &from));
    CHECK(((const int *)download(to, 16))[3] == 7);
    from += 8;
    OK(LAUNCH("copy_quad", 1, 1, 0, &to, &from));
    CHECK(faults(CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned for 'const struct quad'"));
}

TEST(a_host_pointer_in_a_kernel_faults_unless_pinned) {
    start();
    int *pinned, pageable[2] = {5, 6};
    OK(cuMemHostAlloc((void **)&pinned, sizeof pageable, 0));
    pinned[1] = 6;
    CUdeviceptr to = allocate(sizeof(int)), table = upload(&pinned, sizeof pinned);
    OK(LAUNCH("follow", 1, 1, 0, &to, &table));
    CHECK(all_equal(to, 1, 6));
    table = upload(&(int *){pageable}, sizeof(int *));
    OK(LAUNCH("follow", 1, 1, 0, &to, &table));
    CHECK(faults(CUDA_ERROR_ILLEGAL_ADDRESS, "not device memory"));
}

TEST(an_index_past_a_shared_array_faults) {
    start();
    CUdeviceptr out = allocate(sizeof(int));
    OK(LAUNCH("index_shared", 1, 1, 0, &out, INT(7)));
    CHECK(all_equal(out, 1, 1));
    OK(LAUNCH("index_shared", 1, 1, 0, &out, INT(8)));
    CHECK(faults(CUDA_ERROR_ILLEGAL_ADDRESS, "index 8 is outside 'int [8]'"));
}

TEST(too_little_dynamic_shared_memory_faults) {
    start();
    CUdeviceptr values = upload_sequence(1024);
    OK(LAUNCH("reverse", 1, 1024, 4096, &values));
    const int *reversed = download(values, 4096);
    for (int i = 0; i < 1024; i++)
        CHECK(reversed[i] == 1023 - i);
    OK(LAUNCH("reverse", 1, 1024, 4092, &values));
    CHECK(faults(CUDA_ERROR_ILLEGAL_ADDRESS, "dynamic shared memory"));
}

static void check_early_exit(const char *order) {
    setenv("NEAP_EMULATOR_ORDER", order, 1);
    start();
    OK(LAUNCH("leave_early", 1, 64, 0, INT(64)));
    OK(cuStreamSynchronize(stream));
    OK(LAUNCH("leave_early", 1, 64, 0, INT(63)));
    CHECK(faults(CUDA_ERROR_LAUNCH_FAILED, "end without reaching test.cu:"));
}

TEST(ending_before_others_reach_a_barrier_faults) {
    check_early_exit("reverse");
}

TEST(ending_while_others_wait_at_a_barrier_faults) {
    check_early_exit("forward");
}

TEST(waiting_at_different_barriers_faults) {
    start();
    CUdeviceptr out = allocate(sizeof(int));
    OK(LAUNCH("branch_to_barriers", 1, 64, 0, &out, INT(64)));
    OK(cuStreamSynchronize(stream));
    OK(LAUNCH("branch_to_barriers", 1, 64, 0, &out, INT(32)));
    CHECK(faults(CUDA_ERROR_LAUNCH_FAILED, "wait at both"));
}

static void check_half_warp(unsigned wrong_mask, CUresult error, const char *text) {
    start();
    CUdeviceptr out = allocate(16 * sizeof(int));
    OK(LAUNCH("half_warp", 1, 32, 0, &out, INT(0xFFFF), INT(15)));
    CHECK(all_equal(out, 16, 15));
    OK(LAUNCH("half_warp", 1, 32, 0, &out, INT(0xFFFF), INT(16)));
    CHECK(*(const unsigned *)download(out, sizeof(int)) > 32);
    OK(LAUNCH("half_warp", 1, 32, 0, &out, &wrong_mask, INT(0)));
    CHECK(faults(error, text));
}

TEST(a_mask_with_too_many_lanes_faults) {
    check_half_warp(~0u, CUDA_ERROR_LAUNCH_FAILED, "deadlock");
}

TEST(a_mask_with_too_few_lanes_faults) {
    check_half_warp(0xFF, CUDA_ERROR_ILLEGAL_INSTRUCTION, "leaves out the calling lane");
}

TEST(a_division_by_zero_spares_the_host) {
    start();
    CUdeviceptr out = allocate(sizeof(int));
    OK(LAUNCH("divide", 1, 1, 0, &out, INT(6)));
    CHECK(all_equal(out, 1, 7));
    OK(LAUNCH("divide", 1, 1, 0, &out, INT(0)));
#ifdef __x86_64__
    CHECK(faults(CUDA_ERROR_LAUNCH_FAILED, "divided an integer by 0"));
#else
    OK(cuStreamSynchronize(stream));
#endif
}

TEST(warp_functions_follow_the_programming_guide) {
    start();
    for (int turn = 0; turn < 2; turn++) {
        CUdeviceptr out = allocate(sizeof(int[64][8]));
        OK(LAUNCH("warp_functions", 1, 64, 0, &out));
        const int *got = download(out, sizeof(int[64][8]));
        for (int thread = 0; thread < 64; thread++, got += 8) {
            const int lane = thread % 32;
            CHECK(got[0] == lane / 8 * 8 + 3 && got[1] == (lane % 16 < 2 ? lane : lane - 2));
            CHECK(got[2] == (lane < 27 ? lane + 5 : lane) && got[3] == (lane ^ 9));
            CHECK(got[4] == 0x22222222 && got[5] == 6 && (lane >= 20 || got[6] == 0xFFFFF));
        }
    }
}

TEST(a_reduction_adds_everything_once) {
    start();
    CUdeviceptr values = upload_sequence(50000), total = upload(INT(0), sizeof(int));
    OK(LAUNCH("sum", 7, 256, 0, &total, &values, INT(50000)));
    CHECK(all_equal(total, 1, 25000 * 49999));
}

TEST(grids_and_blocks_have_three_dimensions) {
    enum { THREADS = 2 * 3 * 4 * 64 };
    start();
    CUdeviceptr out = upload_sequence(THREADS);
    OK(cuLaunchKernel(kernel("count_places"), 2, 3, 4, 8, 2, 4, 0, stream, (void *[]){&out}, nullptr));
    const int *values = download(out, THREADS * sizeof(int));
    for (int i = 0; i < THREADS; i++)
        CHECK(values[i] == i + i % 32);
}

TEST(parameters_are_copied_at_the_launch) {
    start();
    struct {
        char first;
        double values[400];
    } big = {.first = 2, .values = {[398] = 0.25, [399] = 0.5}};
    CUdeviceptr out = allocate(2 * sizeof(double));
    OK(LAUNCH("mixed_parameters", 1, 2, 0, &(char){1}, &big, &out, &(short){300}));
    memset(&big, 0, sizeof big);
    const double *values = download(out, 2 * sizeof(double));
    CHECK(values[0] == 345.5 && values[1] == 345.25);
}

TEST(arithmetic_is_not_contracted_and_has_its_overloads) {
    const double expected[] = {0.5, 2, 4, 0x1p-11, 0x1p-11 + 0x1p-24, 32 + 63 + 4 + 3, 3, 0x40000000, 1, 8};
    start();
    CUdeviceptr out = allocate(sizeof expected);
    OK(LAUNCH("arithmetic", 1, 1, 0, &out, &(float){2}));
    const double *values = download(out, sizeof expected);
    for (size_t i = 0; i < COUNT(expected); i++)
        CHECK(values[i] == expected[i]);
}
