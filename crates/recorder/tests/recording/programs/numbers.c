/* Programs that a naive sampler measures wrongly. The first argument picks one. Each writes its
 * own measurements, in nanoseconds, to the file `truth`. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))
#define MS 1000000L

static volatile long sink;
static long first, second, amount;

static inline __attribute__((always_inline)) long read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000 * MS + now.tv_nsec;
}

#define CPU read_clock(CLOCK_THREAD_CPUTIME_ID)
#define WALL read_clock(CLOCK_MONOTONIC)
/* Repeats `step` for this much CPU time, and adds the time that it took to `sum`. */
#define FOR_CPU(sum, length, step)              \
    long start = CPU;                           \
    while (CPU < start + (length)) step;        \
    sum += CPU - start
#define COUNT(rounds) for (int i = 0; i < (rounds); i++) sink += i

KEEP void compute(long length) { FOR_CPU(first, length, COUNT(50000)); }

KEEP void read_random(int file, long length) {
    static char bytes[65536];
    FOR_CPU(second, length, sink += read(file, bytes, sizeof bytes));
}

KEEP void *short_job(void *unused) {
    FOR_CPU(second, amount * 1000, COUNT(50000));
    return unused;
}

KEEP void early_in_beat(long end) { while (WALL < end) COUNT(100); }
KEEP void late_in_beat(long end) { while (WALL < end) COUNT(101); }

/* Once this file is open, only time asleep counts as part of a wait. */
static int schedstat = -1;

static long waiting_clock(void) {
    char text[80] = "";
    long ran, delay = 0;
    if (schedstat >= 0 && pread(schedstat, text, sizeof text - 1, 0) > 0) sscanf(text, "%ld %ld", &ran, &delay);
    return schedstat >= 0 ? WALL - delay - CPU : WALL;
}

KEEP void short_wait(void) {
    long start = waiting_clock();
    usleep(500);
    first += waiting_clock() - start;
}

KEEP void long_wait(void) {
    long start = waiting_clock();
    poll(NULL, 0, 80);
    second += waiting_clock() - start;
}

static volatile char *fresh_pages(long count) {
    void *pages = mmap(NULL, count * getpagesize(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(pages, count * getpagesize(), MADV_NOHUGEPAGE);
    return pages;
}

KEEP void trickle(volatile char *pages, long step) {
    for (long page = 0; page < 1000; page++) {
        pages[page * step] = 1;
        COUNT(100000);
    }
}

KEEP void burst(volatile char *pages, long step) {
    for (long page = 0; page < 19000; page++) pages[page * step] = 1;
}

static void ping_pong(void) {
    int there[2], back[2];
    char byte = 0;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    if (sched_setaffinity(0, sizeof one, &one) || pipe(there) || pipe(back)) exit(1);
    int is_child = fork() == 0;
    for (long round = 0; round < amount; round++) {
        if (is_child) sink += read(there[0], &byte, 1) + write(back[1], &byte, 1);
        else sink += write(there[1], &byte, 1), sink += read(back[0], &byte, 1);
    }
    if (is_child) _exit(0);
    wait(NULL);
}

KEEP void *sleep_for_good(void *unused) {
    pause();
    return unused;
}

static long cpu_time_of(int who) {
    struct rusage usage;
    getrusage(who, &usage);
    long seconds = usage.ru_utime.tv_sec + usage.ru_stime.tv_sec;
    return seconds * 1000 * MS + (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1000;
}

int main(int argc, char **argv) {
    pthread_t thread;
    amount = argc > 2 ? atol(argv[2]) : 0;
#define MODE(name) if (argc > 1 && strcmp(argv[1], name) == 0)
    MODE("kernel") {
        int file = open("/dev/urandom", O_RDONLY);
        for (int round = 0; round < 10; round++) compute(20 * MS), read_random(file, amount * MS / 10);
    }
    MODE("beat") {
        while (CPU < 3000 * MS) {
            long beat = WALL / amount * amount;
            early_in_beat(beat + amount * 3 / 10), late_in_beat(beat + amount);
        }
    }
    MODE("waits") {
        if (argc > 3) schedstat = open("/proc/self/schedstat", O_RDONLY);
        /* Without exact lengths, shares rest on the number of reads alone, so that run is longer. */
        for (int round = 0; round < (argc > 3 ? 60 : 15); round++) {
            for (int wait = 0; wait < amount; wait++) short_wait();
            long_wait();
        }
    }
    MODE("threads") {
        /* The spawning thread works between its threads, a quarter as much as they do. */
        for (int round = 0; round < 1000; round++) {
            pthread_create(&thread, NULL, short_job, NULL), pthread_join(thread, NULL);
            compute(amount * 250);
        }
    }
    MODE("processes") {
        for (int round = 0; round < 2000; round++) {
            if (fork() == 0) _exit(execl("/bin/true", "true", NULL));
            wait(NULL);
        }
    }
    MODE("faults") trickle(fresh_pages(1000), getpagesize()), burst(fresh_pages(19000), getpagesize());
    MODE("ping-pong") ping_pong();
    MODE("pool") {
        pthread_attr_t small;
        pthread_attr_init(&small), pthread_attr_setstacksize(&small, 128 << 10);
        for (int count = 0; count < amount; count++) pthread_create(&thread, &small, sleep_for_good, NULL);
        close(creat("ready", 0600));
        compute(100000 * MS);
    }
    FILE *truth = fopen("truth", "w");
    fprintf(truth, "%ld %ld %ld", cpu_time_of(RUSAGE_SELF) + cpu_time_of(RUSAGE_CHILDREN), first, second);
    return fclose(truth);
}
