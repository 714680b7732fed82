/* Each rank prints its number, its node, and the sum of all the numbers, which only talking to the others gives. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    int rank, sum;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("rank %d on %s: %d\n", rank, getenv("SLURMD_NODENAME"), sum);
    return MPI_Finalize();
}
