// A program whose losses are planted.
// Its arguments are the number of repeats, and then the milliseconds of each part in one repeat:
// serial, balanced, uneven (the first thread has twice the others' work), locked, and asleep.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

static inline __attribute__((always_inline)) double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1e3 + t.tv_nsec / 1e6;
}

// The work goes by the clock, so that it takes as long on a busy machine as on a quiet one.
#define WORK(name, factor)                                  \
    __attribute__((noinline)) void name(double ms) {        \
        volatile double x = 1;                              \
        for (double end = now() + ms; now() < end;)         \
            for (int i = 0; i < 200; i++) x = x * factor;   \
    }
WORK(read_mesh, 1.0000001)
WORK(balanced, 1.0000002)
WORK(uneven, 1.0000003)
WORK(under_lock, 1.0000004)

__attribute__((noinline)) void wait_for_disk(double ms) {
    if (usleep(ms * 1000)) puts("interrupted");
}

int main(int argc, char **argv) {
    int rank = 0, ranks = 1;
#ifdef WITH_MPI
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
#define BARRIER MPI_Barrier(MPI_COMM_WORLD)
#else
#define BARRIER
#endif
    double ms[5];
    for (int i = 0; i < 5; i++) ms[i] = atof(argv[i + 2]);
    int workers = ranks * omp_get_max_threads();
    for (int repeat = atoi(argv[1]); repeat--;) {
        if (ms[0] && !rank) read_mesh(ms[0]);
        BARRIER;
#pragma omp parallel
        {
            if (ms[1]) balanced(ms[1] / workers);
            if (ms[2]) uneven(ms[2] * (rank || omp_get_thread_num() ? 1 : 2) / (workers + 1));
            if (ms[3]) {
#pragma omp barrier
#pragma omp critical
                under_lock(ms[3] / workers);
            }
        }
        BARRIER;
        if (ms[4] && !rank) wait_for_disk(ms[4]);
    }
    puts("answer=42");
#ifdef WITH_MPI
    MPI_Finalize();
#endif
}
