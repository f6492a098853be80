/* crowd: many threads, most of them asleep.
 *
 *   cc -O2 -g -fomit-frame-pointer -pthread crowd.c -o crowd
 *   ./crowd THREADS
 *
 * Each thread is named crowd-N, and wakes once a second. The main thread prints "ready" when all
 * have their names, and then stays busy in keep_busy until it is ended.
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static pthread_barrier_t named;
static volatile uint64_t sink;

static void *doze(void *number) {
    char name[16];
    snprintf(name, sizeof name, "crowd-%d", (int)(intptr_t)number);
    pthread_setname_np(pthread_self(), name);
    pthread_barrier_wait(&named);
    for (;;) sleep(1);
    return NULL;
}

static __attribute__((noinline)) void keep_busy(void) {
    for (;;) sink++;
}

int main(int argc, char **argv) {
    int count = argc > 1 ? atoi(argv[1]) : 1000;
    pthread_attr_t small_stack;
    pthread_attr_init(&small_stack);
    pthread_attr_setstacksize(&small_stack, 256 << 10);
    pthread_barrier_init(&named, NULL, count + 1);
    for (intptr_t number = 0; number < count; number++) {
        pthread_t thread;
        if (pthread_create(&thread, &small_stack, doze, (void *)number) != 0) {
            fputs("crowd: cannot make a thread\n", stderr);
            return 1;
        }
    }
    pthread_barrier_wait(&named);
    puts("ready");
    fflush(stdout);
    keep_busy();
}
