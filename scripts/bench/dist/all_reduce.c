/* Times neap_all_reduce beside MPI_Allreduce, in place on float32. Start it with mpirun. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>

#include "neap.h"

enum { ROUNDS = 9 };

static neap_context *context;
static neap_team *team;

static bool with_neap(neap_tensor *t) {
    return neap_all_reduce(context, team, &(neap_named_tensor){nullptr, t}, 1, NEAP_SUM) == NEAP_OK;
}

static bool with_mpi(neap_tensor *t) {
    const neap_layout *layout = neap_layout_of(t);
    return MPI_Allreduce(MPI_IN_PLACE, layout->data, (int)layout->numel, MPI_FLOAT, MPI_SUM,
                         MPI_COMM_WORLD) == MPI_SUCCESS;
}

/* NaN if a call fails. */
static double microseconds(bool (*sum)(neap_tensor *), neap_tensor *t) {
    const int64_t calls = 2 + (1 << 24) / (neap_layout_of(t)->numel + 2000);
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = neap_now();
    for (int64_t i = 0; i < calls; i++)
        if (!sum(t))
            return NAN;
    return (neap_now() - start) / (double)calls * 1e6;
}

static neap_status compare(int64_t count) {
    neap_tensor *t;
    const neap_status status = neap_call(context, "zeros", (neap_value[]){neap_integers(&count, 1)}, 1, &t);
    if (status)
        return status;
    double ours = NAN, theirs = NAN;
    for (int round = 0; round < ROUNDS; round++) {
        ours = fmin(ours, microseconds(with_neap, t));
        theirs = fmin(theirs, microseconds(with_mpi, t));
    }
    if (neap_team_rank(team) == 1)
        printf("%9lld elements: neap %9.2f us, MPI_Allreduce %9.2f us\n", (long long)count, ours, theirs);
    neap_release(t);
    return NEAP_OK;
}

int main(int argc, char **argv) {
    static const int64_t counts[] = {1, 1 << 10, 1 << 15, 203530, 1 << 24};
    MPI_Init(&argc, &argv);
    neap_status status = neap_context_new(&context);
    if (!status)
        status = neap_team_world(&team);
    for (size_t i = 0; !status && i < sizeof counts / sizeof *counts; i++)
        status = compare(counts[i]);
    if (status) {
        puts(neap_last_error());
        return 1;
    }
    neap_context_free(context);
    MPI_Finalize();
    return 0;
}
