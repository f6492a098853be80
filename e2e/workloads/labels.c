/* Prints the nanoseconds that a label's push and pop take, and those of two clock_gettime calls.
 * Each is the median over bursts. Between bursts a recorder has time to read, so none is dropped. */

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "flamewatch.h"

enum { BURSTS = 41, WARM_UP = 200, PAIRS = 2000 };

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *costs) {
    qsort(costs, BURSTS, sizeof *costs, ascending);
    return costs[BURSTS / 2];
}

static void push_and_pop(int pairs) {
    static const char *const names[] = {"parse the request", "lay out"};
    for (int pair = 0; pair < pairs; pair++) {
        flamewatch_label_push(names[pair & 1], FLAMEWATCH_LAYOUT);
        flamewatch_label_pop();
    }
}

int main(void) {
    static double labels[BURSTS], clocks[BURSTS];
    for (int burst = 0; burst < BURSTS; burst++) {
        struct timespec time, rest = {0, 200000000};
        uint64_t start = flamewatch_now();
        for (int pair = 0; pair < PAIRS; pair++) {
            clock_gettime(CLOCK_MONOTONIC, &time);
            clock_gettime(CLOCK_MONOTONIC, &time);
        }
        clocks[burst] = (double)(flamewatch_now() - start) / PAIRS;
        /* The rest has left the caches cold. */
        push_and_pop(WARM_UP);
        start = flamewatch_now();
        push_and_pop(PAIRS);
        labels[burst] = (double)(flamewatch_now() - start) / PAIRS;
        nanosleep(&rest, NULL);
    }
    printf("%f %f %d\n", median(labels), median(clocks), BURSTS * (WARM_UP + PAIRS));
    return 0;
}
