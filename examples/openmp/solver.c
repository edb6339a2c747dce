/* Jacobi sweeps for the heat equation on a square plate: solver SIZE [STEPS]. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    if (argc < 2) {
        fprintf(stderr, "usage: %s SIZE [STEPS]\n", argv[0]);
        return 2;
    }
    const long n = atol(argv[1]), steps = argc > 2 ? atol(argv[2]) : 10;
    double *now = malloc(n * n * sizeof *now), *next = malloc(n * n * sizeof *next);
    if (!now || !next) {
        perror("malloc");
        return 1;
    }
#pragma omp parallel for schedule(static)
    for (long i = 0; i < n * n; i++)
        now[i] = next[i] = (double)(i % 17);

    const double start = omp_get_wtime();
    for (long step = 0; step < steps; step++) {
#pragma omp parallel for schedule(runtime)
        for (long y = 1; y < n - 1; y++)
            for (long i = y * n + 1; i < y * n + n - 1; i++)
                next[i] = 0.25 * (now[i - 1] + now[i + 1] + now[i - n] + now[i + n]);
        double *swap = now;
        now = next;
        next = swap;
    }
    const double seconds = omp_get_wtime() - start;

    double checksum = 0;
    for (long i = 0; i < n * n; i++)
        checksum += now[i] * now[i];
    printf("time=%.9f\nchecksum=%.17g\n", seconds, checksum);
    return 0;
}
