/* The midpoint rule for pi, shared among the ranks: pi INTERVALS. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const long n = atol(argv[1]);

    MPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime();
    double part = 0, pi;
    for (long i = rank; i < n; i += size) {
        const double x = (i + 0.5) / n;
        part += 4 / (1 + x * x) / n;
    }
    MPI_Reduce(&part, &pi, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("time=%.9f pi=%.12f\n", MPI_Wtime() - start, pi);
    MPI_Finalize();
    return 0;
}
