/* Links the C library. */

#define _GNU_SOURCE
#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "flamewatch.h"

static long cpu_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

__attribute__((noipa)) static void burn(long ms) {
    for (long end = cpu_us() + 1000 * ms; cpu_us() < end;)
        for (volatile int step = 0; step < 30000; step++) {}
}

static void labelled(const char *name, uint32_t category, long ms) {
    flamewatch_label_push(name, category);
    burn(ms);
    flamewatch_label_pop();
}

static void shares(void) {
    uint64_t start = flamewatch_now();
    for (int round = 0; round < 3; round++) {
        flamewatch_label_push("outer", FLAMEWATCH_LAYOUT_Reflow);
        burn(360);
        flamewatch_tag("part", "inner");
        labelled("inner", FLAMEWATCH_GRAPHICS, 180);
        flamewatch_tag("part", NULL);
        flamewatch_label_pop();
        labelled("last", FLAMEWATCH_NETWORK, 60);
        flamewatch_marker("round");
        flamewatch_counter("rounds", round);
        flamewatch_async_slice("so far", FLAMEWATCH_IPC, start);
    }
}

static void forks(void) {
    flamewatch_label_push("inherited", FLAMEWATCH_DOM);
    flamewatch_tag("from", "parent");
    if (fork() == 0) {
        labelled("child", FLAMEWATCH_MEDIA, 200);
        execl("./labelled", "labelled", "brief", NULL);
    }
    wait(NULL);
    labelled("parent", FLAMEWATCH_TIMER, 200);
}

static void early(void) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    flamewatch_tag("since", "before");
    flamewatch_label_push("early", FLAMEWATCH_DOM);
    labelled("over", FLAMEWATCH_IPC, 1);
    collector_pause();
    close(creat("ready", 0600));
    while (access("go", F_OK)) labelled("hidden", FLAMEWATCH_IPC, 5);
    collector_resume();
    if (fork() == 0) exit((labelled("child", FLAMEWATCH_MEDIA, 100), 0));
    for (;;) labelled("late", FLAMEWATCH_TIMER, 5);
}

/* Fills all of the library's memory but its very start with noise, as a stray pointer might. */
static void scribble(void) {
    char line[512];
    unsigned long start = 0, end = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps))
        if (strstr(line, "flamewatch-annotations")) sscanf(line, "%lx-%lx", &start, &end);
    uint64_t *words = (uint64_t *)start, *log = (uint64_t *)end - (1 << 21) - 512;
    uint64_t pid = getpid();
    for (int round = 0; round < 40; round++) {
        for (int at = 4; at < 200000; at++) {
            uint64_t noise = (uint64_t)random() << 33 ^ (uint64_t)random();
            /* Small numbers pass for lengths and places, and these for records. */
            uint64_t record = pid << 32 | (1 + noise % 8) << 24 | (noise >> 40 & 0x103f);
            words[at] = log[at] = round % 2 ? noise : at % 2 ? record : noise % 5000;
        }
        burn(5);
    }
}

static pthread_barrier_t everyone;

static void *join_crowd(void *unused) {
    flamewatch_counter("0", 1);
    pthread_barrier_wait(&everyone);
    return unused;
}

/* Goes past each limit by a number of its own. */
static void pass_limits(void) {
    char name[301] = "";
    flamewatch_marker(memset(name, 'x', 300));
    for (int i = 0; i < 64 + 1; i++) flamewatch_label_push("deep", FLAMEWATCH_DOM);
    for (int i = 0; i < 16 + 2; i++) sprintf(name, "%d", i), flamewatch_tag(name, "set");
    for (int i = 0; i < 256 + 3; i++) sprintf(name, "%d", i), flamewatch_counter(name, i);
    uint64_t start = flamewatch_now();
    for (int i = 0; i < 1024 + 4; i++) flamewatch_async_slice("wide", FLAMEWATCH_DOM, start);

    /* Each takes 32 KiB. */
    static Lineno lines[4091];
    for (long i = 1; i <= 384 + 5; i++) collector_func_load("f", "", "", (void *)(16 * i), 16, 4091, lines);

    pthread_t threads[511 + 6];
    pthread_barrier_init(&everyone, NULL, 511 + 6);
    for (int i = 0; i < 511 + 6; i++)
        if (pthread_create(&threads[i], NULL, join_crowd, NULL)) exit(1);
    for (int i = 0; i < 511 + 6; i++) pthread_join(threads[i], NULL);

    for (int i = 0; i < 64; i++) flamewatch_label_pop();
    burn(100);
}

int main(int count, char **words) {
    const char *mode = count > 1 ? words[1] : "";
    if (!strcmp(mode, "shares")) shares();
    if (!strcmp(mode, "forks")) forks();
    if (!strcmp(mode, "early")) early();
    if (!strcmp(mode, "limits")) pass_limits();
    if (!strcmp(mode, "brief")) flamewatch_marker("at once");
    if (!strcmp(mode, "late")) {
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
        close(creat("ready", 0600));
        while (access("go", F_OK)) usleep(1000);
        flamewatch_marker("first call");
    }
    if (!strcmp(mode, "flicker")) {
        for (int round = 0; round < 200000; round++) collector_pause(), collector_resume();
        while (access("go", F_OK)) labelled("after", FLAMEWATCH_DOM, 5);
    }
    if (!strcmp(mode, "flood")) {
        flamewatch_label_push("flood", FLAMEWATCH_DOM);
        for (int round = 0; round < 1000000; round++) flamewatch_marker("flood");
        collector_pause();
        flamewatch_label_pop();
        burn(100);
        collector_resume();
        while (access("go", F_OK)) burn(5);
    }
    if (!strcmp(mode, "rubbish")) {
        flamewatch_label_pop();
        flamewatch_label_push(NULL, 123456);
        flamewatch_counter("\xff\xfe", NAN);
        flamewatch_tag(NULL, NULL);
        collector_thread_pause(0xdeadbeef);
        collector_func_load(NULL, NULL, NULL, NULL, -1, -1, NULL);
        while (access("go", F_OK)) burn(5);
        scribble();
    }
    if (!strcmp(mode, "names")) {
        flamewatch_label_push("always", FLAMEWATCH_DOM);
        flamewatch_tag("kept", "yes");
        for (int round = 0;; round++) {
            char name[256];
            for (int piece = 0; piece < 20; piece++) {
                snprintf(name, sizeof name, "%0250d", 20 * round + piece);
                flamewatch_marker(name);
            }
            flamewatch_counter("CPU", round);
            labelled("round", FLAMEWATCH_NO_CATEGORY, 1);
        }
    }
    return 0;
}
