/* restless: a workload that never settles, for long recordings.
 *
 *   cc -O2 -g -fomit-frame-pointer -pthread restless.c -o restless
 *   ./restless SECONDS WANDERERS PAIRS
 *
 * Each wanderer is always busy, in leaf_work below a random path of turn_left and turn_right, so
 * nearly every sample has a new stack. Each pair of threads passes a byte back and forth over two
 * pipes, so it switches as fast as the kernel can. At the end it prints its CPU time in seconds.
 */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))
#define DEPTH 32

/* A store after each call keeps it from becoming a jump. */
static _Thread_local volatile uint64_t sink;

static void descend(uint64_t path, int depth);

static NOINLINE void leaf_work(uint64_t x) {
    for (int i = 0; i < 20000; i++) x = (x ^ (x >> 29)) * 0x9E3779B97F4A7C15u;
    sink = x;
}

static NOINLINE void turn_left(uint64_t path, int depth) {
    descend(path, depth);
    sink = 1;
}

static NOINLINE void turn_right(uint64_t path, int depth) {
    descend(path, depth);
    sink = 2;
}

static void descend(uint64_t path, int depth) {
    if (depth == DEPTH) leaf_work(path);
    else if (path >> (63 - depth) & 1) turn_left(path, depth + 1);
    else turn_right(path, depth + 1);
}

static void *wander(void *seed) {
    for (uint64_t path = (uintptr_t)seed;; path = path * 6364136223846793005u + 1) descend(path, 0);
    return NULL;
}

static void *return_ball(void *ends) {
    int *fd = ends;
    char ball;
    while (read(fd[0], &ball, 1) == 1 && write(fd[1], &ball, 1) == 1) continue;
    return NULL;
}

static void check(int succeeded) {
    if (succeeded) return;
    fputs("restless: cannot make a thread or a pipe\n", stderr);
    exit(1);
}

static void start(void *(*work)(void *), void *argument) {
    pthread_t thread;
    check(pthread_create(&thread, NULL, work, argument) == 0);
}

static void start_pair(void) {
    int *fd = malloc(4 * sizeof *fd), there[2], back[2];
    check(fd && pipe(there) == 0 && pipe(back) == 0 && write(there[1], "o", 1) == 1);
    fd[0] = there[0], fd[1] = back[1], fd[2] = back[0], fd[3] = there[1];
    start(return_ball, fd);
    start(return_ball, fd + 2);
}

int main(int argc, char **argv) {
    if (argc != 4) {
        fputs("usage: restless SECONDS WANDERERS PAIRS\n", stderr);
        return 2;
    }
    for (intptr_t i = 0; i < atoi(argv[2]); i++) start(wander, (void *)i);
    for (int i = 0; i < atoi(argv[3]); i++) start_pair();
    sleep(atoi(argv[1]));
    printf("%.3f\n", (double)clock() / CLOCKS_PER_SEC);
    return 0;
}
