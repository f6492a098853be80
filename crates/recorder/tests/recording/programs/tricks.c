/* Things that real programs do to a sampler. The first argument picks one.
 * A test steers it by creating files in its folder, and it answers the same way. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline, noclone))
#define FOREVER 120000

static volatile uint64_t sink; /* stores after calls also prevent tail calls */

static int64_t nanoseconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline __attribute__((always_inline)) void burn_inline(long ms) {
    int64_t end = nanoseconds(CLOCK_THREAD_CPUTIME_ID) + ms * 1000000;
    for (uint64_t x = sink; nanoseconds(CLOCK_THREAD_CPUTIME_ID) < end; sink = x)
        for (int i = 0; i < 200000; i++) x = (x ^ (x >> 29)) * 0x9E3779B97F4A7C15u + 1;
}

NOINLINE void burn(long ms) { burn_inline(ms); }

static void tell(const char *name) { close(open(name, O_CREAT | O_WRONLY, 0644)); }

NOINLINE void await_file(const char *name) {
    for (int i = 0; access(name, F_OK); i++) {
        if (i == FOREVER / 5) exit(99);
        usleep(5000);
    }
}

static pthread_t start(void *(*run)(void *), void *argument) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, argument)) exit(98);
    return thread;
}

NOINLINE void on_signal(int number) { burn(300), sink = number; }
NOINLINE void signalled(void) { sink = raise(SIGUSR1); }

NOINLINE void *survivor(void *ms) { return burn((long)ms), NULL; }

NOINLINE void *renamed_later(void *unused) {
    burn(100);
    pthread_setname_np(pthread_self(), "Late-Comer");
    burn(200);
    return unused;
}

static int pipes[2][2];
NOINLINE void *play(void *side) {
    char ball = 0;
    while (read(pipes[side != NULL][0], &ball, 1) == 1 && write(pipes[!side][1], &ball, 1) == 1) {}
    return NULL;
}

/* Each path through these two is a stack that has not been seen before. */
void go_left(uint64_t path, int depth), go_right(uint64_t path, int depth);
#define WANDER(mark) \
    if (depth) (path & 1 ? go_left : go_right)(path >> 1 | path << 63, depth - 1); \
    else for (int i = 0; i < 20000; i++) sink += i; \
    sink = mark;
NOINLINE void go_left(uint64_t path, int depth) { WANDER(1) }
NOINLINE void go_right(uint64_t path, int depth) { WANDER(2) }

NOINLINE void *stays_blocked(void *unused) {
    pthread_setname_np(pthread_self(), "idle");
    for (;;) pause();
    return unused;
}

NOINLINE void in_system_calls(long ms) {
    static char buffer[1 << 20];
    int zero = open("/dev/zero", O_RDONLY);
    int64_t end = nanoseconds(CLOCK_THREAD_CPUTIME_ID) + ms * 1000000;
    while (nanoseconds(CLOCK_THREAD_CPUTIME_ID) < end) sink = read(zero, buffer, sizeof buffer);
}

NOINLINE void touch_pages(long count) {
    long page = sysconf(_SC_PAGESIZE);
    volatile char *memory = mmap(NULL, page, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    while (count--) *memory = 1, madvise((void *)memory, page, MADV_DONTNEED);
}

/* The kernel frees the file after it has set the new name, and before it tells a tracer. */
static void exec_slowly(void) {
    if (posix_fallocate(memfd_create("ballast", MFD_CLOEXEC), 0, 256 << 20)) exit(97);
    execl("./second", "second", "burn", "20", (char *)NULL);
}

#pragma weak _DYNAMIC /* a static build has none */

static void leave(int number) { _exit(number != SIGVTALRM); }

/* Some CPUs never take an interrupt at a passing jump, so this makes a PLT stub jump to itself.
 * Without PIE a function's address is its stub's, and without RELRO the stub's slot is writable. */
NOINLINE void spin_in_stub(void) {
    ElfW(Dyn) *entry = _DYNAMIC;
    while (entry->d_tag != DT_PLTGOT) entry++;
    void *volatile *slot = (void **)entry->d_un.d_ptr, *function = dlsym(RTLD_NEXT, "getppid");
    for (sink = getppid(); *slot != function;) slot++;
    *slot = (void *)getppid;
    signal(SIGVTALRM, leave);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = 200000}, NULL);
    sink = getppid();
}

static volatile sig_atomic_t signals_seen;
static void count_signal(int number) { signals_seen += number > 0; }

/* Exits with 42 if every signal arrived once and no wait was interrupted. */
static int signals_and_waits(void) {
    struct epoll_event event;
    int poller = epoll_create1(0);
    signal(SIGRTMIN + 1, count_signal), signal(SIGUSR2, count_signal), signal(SIGTRAP, count_signal);
    for (int i = 0; i < 100; i++) {
        burn(2);
        raise(SIGRTMIN + 1), raise(SIGUSR2), raise(SIGTRAP);
        if (epoll_wait(poller, &event, 1, 3) < 0) return 1;
    }
    return signals_seen == 300 ? 42 : 2;
}

/* Runs one piece of generated code under two names, as a jitdump file tells. */
NOINLINE void run_generated_code(void) {
#ifdef __x86_64__
    /* push rbp; mov rbp, rsp; 1: dec rdi; jnz 1b; pop rbp; ret */
    static const uint8_t code[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, 0xc3};
#else
    /* stp x29, x30, [sp, -16]!; mov x29, sp; 1: subs x0, x0, 1; b.ne 1b; ldp x29, x30, [sp], 16; ret */
    static const uint32_t code[] = {0xa9bf7bfd, 0x910003fd, 0xf1000400, 0x54ffffe1, 0xa8c17bfd, 0xd65f03c0};
#endif
    char path[32], *memory = mmap(NULL, 4096, PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(memory, code, sizeof code);
    __builtin___clear_cache(memory, memory + sizeof code);
    snprintf(path, sizeof path, "jit-%d.dump", getpid());
    int dump = open(path, O_CREAT | O_RDWR, 0644);
    uint32_t header[10] = {0x4A695444, 1, sizeof header};
    sink = write(dump, header, sizeof header);
    mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, dump, 0);
    for (int turn = 1; turn <= 2; turn++) {
        uint64_t load[9] = {(uint64_t)sizeof load << 32, nanoseconds(CLOCK_MONOTONIC), 0,
                            (uintptr_t)memory, (uintptr_t)memory, sizeof code, turn};
        snprintf((char *)&load[7], 16, "generated_%c", '0' + turn);
        sink = write(dump, load, sizeof load);
        int64_t end = nanoseconds(CLOCK_THREAD_CPUTIME_ID) + turn * 200000000;
        while (nanoseconds(CLOCK_THREAD_CPUTIME_ID) < end) ((void (*)(long))memory)(1000000);
    }
}

NOINLINE void *short_lived(void *unused) { return burn(3), unused; }
NOINLINE void *keeps_making_threads(void *unused) {
    for (int i = 0; i < FOREVER; i++) pthread_join(start(short_lived, NULL), NULL);
    return unused;
}

/* With this much memory, it is nearly always in the middle of a fork. */
static void keep_forking(void) {
    size_t size = 512 << 20;
    char *memory = mmap(NULL, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, size, MADV_NOHUGEPAGE), memset(memory, 1, size), tell("ready");
    for (int i = 0; i < 12; i++)
        if (!fork()) await_file("go"), burn(80), _exit(0);
    tell("forked");
    while (wait(NULL) > 0) {}
}

int main(int argc, char **argv) {
    long amount = argc > 2 ? atol(argv[2]) : FOREVER;
    alarm(FOREVER / 1000);
#define TRICK(name) if (argc > 1 && strcmp(argv[1], name) == 0)
    TRICK("burn") tell("ready"), burn(amount);
    TRICK("wait-then-burn") await_file("go"), burn(amount);
    TRICK("handler") signal(SIGUSR1, on_signal), signalled();
    TRICK("main-exits") start(survivor, (void *)amount), pthread_exit(NULL);
    TRICK("exec") burn(200), execl("./second", "second", "burn", "200", (char *)NULL);
    TRICK("slow-exec") burn(200), exec_slowly();
    TRICK("rename-and-block") await_file("go"), stays_blocked(NULL);
    TRICK("fork") fork(), tell("ready"), burn(amount);
    TRICK("slow-forks") keep_forking();
    TRICK("rename") pthread_join(start(renamed_later, NULL), NULL);
    TRICK("system-calls") in_system_calls(amount);
    TRICK("faults") touch_pages(amount);
    TRICK("clock") while (amount--) sink = nanoseconds(CLOCK_MONOTONIC);
    TRICK("stub") spin_in_stub();
    TRICK("signals") return signals_and_waits();
    TRICK("jitdump") run_generated_code();
    TRICK("threads") {
        for (int i = 0; i < 200; i++) start(stays_blocked, NULL);
        tell("ready"), keeps_making_threads(NULL);
    }
    TRICK("memory") {
        char *volatile block = malloc(64 << 20);
        memset(block, 1, 64 << 20), burn(amount);
    }
    TRICK("dlopen") {
        await_file("load");
        void (*plugin_work)(long) = (void (*)(long))dlsym(dlopen("./plugin.so", RTLD_NOW), "burn");
        tell("loaded"), await_file("go"), plugin_work(300);
    }
    TRICK("ping-pong") {
        if (pipe(pipes[0]) || pipe(pipes[1]) || write(pipes[0][1], "", 1) != 1) return 1;
        start(play, pipes), play(NULL);
    }
    TRICK("wander") {
        start(stays_blocked, NULL);
        for (uint64_t x = 1;; x = x * 6364136223846793005u + 1) go_left(x ^ x >> 32, 200);
    }
    return sink = 0;
}
