/* Programs whose CPU time is hard to account for. The first argument picks one.
 * Each writes to the file `clock` how many nanoseconds it and its children have used. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline, noclone))
#define MILLISECOND 1000000L

static volatile uint64_t sink; /* stores after calls also prevent tail calls */
static char buffer[1 << 16];

static int64_t nanoseconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

#define FOR(time) \
    for (int64_t end = nanoseconds(CLOCK_THREAD_CPUTIME_ID) + (time); nanoseconds(CLOCK_THREAD_CPUTIME_ID) < end;)
#define COMPUTE(steps) \
    for (int i = 0; i < (steps); i++) sink += i

NOINLINE void compute(int64_t time) { FOR(time) COMPUTE(30000); }

NOINLINE void read_random(int64_t time) {
    int random = open("/dev/urandom", O_RDONLY);
    FOR(time) sink = read(random, buffer, sizeof buffer);
    close(random);
}

NOINLINE void touch_pages(int64_t time) {
    FOR(time) {
        volatile char *pages = mmap(NULL, 1 << 20, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (int i = 0; i < 1 << 20; i += 4096) pages[i] = 1;
        munmap((void *)pages, 1 << 20);
    }
}

/* On a busy machine the phases do not get their parts of the beat, so each adds up the time of its
 * steps. A slow step has waited for a CPU. */
static int64_t spent[2];
#define PHASE(name, index) \
    NOINLINE void name(int64_t end) { \
        for (int64_t before = nanoseconds(CLOCK_MONOTONIC), after; before < end; before = after) { \
            COMPUTE(100); \
            after = nanoseconds(CLOCK_MONOTONIC); \
            if (after - before < 10000) spent[index] += after - before; \
        } \
    }
PHASE(first_fifth, 0)
PHASE(the_rest, 1)

static void keep_beat(void) {
    int64_t beat = nanoseconds(CLOCK_MONOTONIC) / MILLISECOND * MILLISECOND;
    first_fifth(beat + MILLISECOND / 5), the_rest(beat + MILLISECOND);
}

NOINLINE void *short_job(void *unused) { return compute(MILLISECOND * 9 / 10), sink = 1, unused; }
NOINLINE void main_job(int64_t time) { compute(time), sink = 2; }
NOINLINE void *hot(void *time) { return compute((int64_t)time), sink = 3, time; }

static void *parked(void *unused) { return pause(), unused; }

static pthread_t start(void *(*run)(void *), int64_t argument) {
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small), pthread_attr_setstacksize(&small, 1 << 17);
    if (pthread_create(&thread, &small, run, (void *)argument)) exit(98);
    return thread;
}

/* Both libraries are this file, with another name for this function. */
#ifdef PLUGIN
void PLUGIN(int64_t time) { FOR(time) COMPUTE(30000); }
#endif

static void run_plugin(const char *path, const char *name, int64_t time) {
    void *library = dlopen(path, RTLD_NOW);
    ((void (*)(int64_t))dlsym(library, name))(time), dlclose(library);
}

static void run_true(void) {
    pid_t child = vfork();
    if (!child) execl("/bin/true", "true", (char *)NULL), _exit(97);
    waitpid(child, NULL, 0);
}

int main(int argc, char **argv) {
    long amount = argc > 2 ? atol(argv[2]) : 0;
#define CASE(name) if (argc > 1 && strcmp(argv[1], name) == 0)
#define REPEAT for (long turn = 0; turn < amount; turn++)
    CASE("kernel") REPEAT compute(20 * MILLISECOND), read_random(80 * MILLISECOND);
    CASE("faults") touch_pages(amount * MILLISECOND);
    CASE("beat") {
        FOR(amount * MILLISECOND) for (int i = 0; i < 50; i++) keep_beat();
        dprintf(creat("percent", 0644), "%ld", 100 * spent[0] / (spent[0] + spent[1]));
    }
    CASE("short-threads") {
        REPEAT pthread_join(start(short_job, 0), NULL);
        main_job(amount * MILLISECOND * 9 / 40);
    }
    CASE("short-processes") REPEAT run_true();
    CASE("reloaded") REPEAT {
        run_plugin("./liba.so", "in_a", 20 * MILLISECOND);
        run_plugin("./libb.so", "in_b", 80 * MILLISECOND);
    }
    CASE("crowd") {
        REPEAT start(parked, 0);
        pthread_t last = start(hot, atol(argv[3]) * MILLISECOND);
        close(creat("ready", 0644)), pthread_join(last, NULL);
    }
    CASE("named-asleep") {
        pthread_t sleeper = start(parked, 0);
        usleep(amount * 1000), pthread_setname_np(sleeper, "named-asleep");
        close(creat("ready", 0644)), usleep(atol(argv[3]) * 1000);
    }
    CASE("daemon") {
        if (fork() || setsid() < 0 || fork()) return 0;
        hot((void *)(amount * MILLISECOND));
    }

    struct rusage children;
    getrusage(RUSAGE_CHILDREN, &children);
    int64_t seconds = children.ru_utime.tv_sec + children.ru_stime.tv_sec;
    int64_t micros = seconds * 1000000 + children.ru_utime.tv_usec + children.ru_stime.tv_usec;
    FILE *clock = fopen("clock", "w");
    return !clock || fprintf(clock, "%ld", nanoseconds(CLOCK_PROCESS_CPUTIME_ID) + micros * 1000) < 0 || fclose(clock);
}
