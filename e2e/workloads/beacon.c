/* beacon: a busy program that shows a function on request, to time a sample's way to the screen.
 *
 *   cc -O2 -g -fomit-frame-pointer -pthread beacon.c -o beacon
 *
 * It prints its pid. One thread is always busy, below one of 65,536 paths of turn_left and
 * turn_right. On each SIGUSR1 the main thread spends 3 ms of CPU time in flash_beacon.
 */
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))
#define DEPTH 16
#define FLASH_NANOSECONDS 3000000

/* A store after each call keeps it from becoming a jump. */
static _Thread_local volatile uint64_t sink;

static void descend(uint64_t path, int depth);

static NOINLINE uint64_t stir(uint64_t x) {
    for (int i = 0; i < 20000; i++) x = (x ^ (x >> 29)) * 0x9E3779B97F4A7C15u;
    return x;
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
    if (depth == DEPTH) sink = stir(path);
    else if (path >> (63 - depth) & 1) turn_left(path, depth + 1);
    else turn_right(path, depth + 1);
}

static void *wander(void *unused) {
    for (uint64_t path = 1;; path = path * 6364136223846793005u + 1442695040888963407u) descend(path, 0);
    return unused;
}

static int64_t cpu_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static NOINLINE void flash_beacon(void) {
    for (int64_t end = cpu_time() + FLASH_NANOSECONDS; cpu_time() < end;) sink = stir(sink);
}

int main(void) {
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &wanted, NULL);
    pthread_t wanderer;
    if (pthread_create(&wanderer, NULL, wander, NULL) != 0) return 1;
    printf("%d\n", getpid());
    fflush(stdout);
    for (int got; sigwait(&wanted, &got) == 0;) flash_beacon();
    return 1;
}
