/* A host that starts and ends MPI itself, and has messages of its own under way. dist_spec.lua builds it.
 * With an argument, rank 2 leaves before the collective call. */
#include <mpi.h>
#include <neap.h>
#include <stdio.h>

static neap_status sum_ranks(neap_team *team, float *sum) {
    neap_context *context = NULL;
    neap_named_tensor own = {NULL, NULL};
    *sum = (float)neap_team_rank(team);
    neap_status status = neap_context_new(&context);
    if (!status)
        status = neap_lend(context, &(neap_loan){.data = sum, .dtype = NEAP_FLOAT32}, &own.tensor);
    if (!status)
        status = neap_all_reduce(context, team, &own, 1, NEAP_SUM);
    neap_release(own.tensor);
    neap_context_free(context);
    return status;
}

int main(int argc, char **argv) {
    int rank, heard = -1, has_ended;
    MPI_Request listening;
    MPI_Errhandler handler;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Irecv(&heard, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &listening);
    neap_team *team = NULL;
    float sum = 0;
    if (neap_team_world(&team) || ((argc == 1 || rank == 0) && sum_ranks(team, &sum)))
        puts(neap_last_error());
    MPI_Send(&rank, 1, MPI_INT, rank, 0, MPI_COMM_WORLD);
    MPI_Wait(&listening, MPI_STATUS_IGNORE);
    MPI_Comm_get_errhandler(MPI_COMM_WORLD, &handler);
    MPI_Finalized(&has_ended);
    if (heard == rank && handler == MPI_ERRORS_ARE_FATAL && !has_ended)
        printf("undisturbed, with a sum of %g\n", sum);
    MPI_Finalize();
    if (sum_ranks(team, &sum))
        printf("afterwards: %s\n", neap_last_error());
    return 0;
}
