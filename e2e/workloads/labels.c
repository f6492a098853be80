/* Prints the nanoseconds that a label's push and pop take, and those of two clock_gettime calls.
 * Each is the median over bursts. Between bursts a recorder has time to read, so none is dropped. */

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "flamewatch.h"

enum { BURSTS = 101, PAIRS = 1000 };

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *costs) {
    qsort(costs, BURSTS, sizeof *costs, ascending);
    return costs[BURSTS / 2];
}

int main(void) {
    static double labels[BURSTS], clocks[BURSTS];
    const char *names[] = {"parse the request", "lay out"};
    for (int burst = 0; burst < BURSTS; burst++) {
        struct timespec time, rest = {0, 40000000};
        uint64_t start = flamewatch_now();
        for (int pair = 0; pair < PAIRS; pair++) {
            clock_gettime(CLOCK_MONOTONIC, &time);
            clock_gettime(CLOCK_MONOTONIC, &time);
        }
        uint64_t middle = flamewatch_now();
        for (int pair = 0; pair < PAIRS; pair++) {
            flamewatch_label_push(names[pair % 2], FLAMEWATCH_LAYOUT);
            flamewatch_label_pop();
        }
        labels[burst] = (double)(flamewatch_now() - middle) / PAIRS;
        clocks[burst] = (double)(middle - start) / PAIRS;
        nanosleep(&rest, NULL);
    }
    printf("%f %f %d\n", median(labels), median(clocks), BURSTS * PAIRS);
    return 0;
}
