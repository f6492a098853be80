/* pairs: times malloc and free of a small block.
 *
 *   cc -O2 -g -pthread pairs.c -o pairs
 *   ./pairs THREADS MILLION_PAIRS [SECONDS_TO_SLEEP_FIRST]
 *
 * It prints the nanoseconds of one pair on one thread.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static long pairs;

static void *work(void *unused) {
    for (long count = 0; count < pairs; count++) {
        void *volatile block = malloc(16 + count % 16 * 16);
        free(block);
    }
    return unused;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(int argc, char **argv) {
    pthread_t threads[64];
    int count = argc >= 3 ? atoi(argv[1]) : 0;
    if (count < 1 || count > 64) return 2;
    pairs = atol(argv[2]) * 1000000;
    if (argc > 3) usleep(atof(argv[3]) * 1e6);
    double start = now();
    for (int index = 0; index < count; index++) pthread_create(&threads[index], NULL, work, NULL);
    for (int index = 0; index < count; index++) pthread_join(threads[index], NULL);
    printf("pair: %.2f\n", (now() - start) / pairs);
    return 0;
}
