/* Counts digits in parallel. Two threads can update one counter at the same time. */
#include <stdio.h>

int main(void) {
    int counts[10] = {0};
#pragma omp parallel for
    for (int i = 0; i < 1000; i++)
        counts[i % 10] += 1;
    printf("%d\n", counts[0]);
}
