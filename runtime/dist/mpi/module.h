/* The one function of the optional module that links MPI. It uses none of neap's symbols. */
#ifndef NEAP_DIST_MPI_MODULE_H
#define NEAP_DIST_MPI_MODULE_H

#include "neap.h"

#define MPI_MODULE_FILE "libneap-mpi-" NEAP_VERSION ".so"

/* Starts MPI unless the host has. Call it once. It returns NULL, or why it failed.
 *
 * `leave` is called before MPI ends. If it returns false, the process exits without ending MPI, for which the
 * launcher ends the whole job. */
NEAP_API const char *neap_mpi_open(bool (*leave)(void), neap_transport *out);

#endif
