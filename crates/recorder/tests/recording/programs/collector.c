/* Knows nothing of flamewatch: it declares gprofng's calls itself, as weak symbols. */

#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

typedef struct { unsigned int offset, lineno; } Lineno;
#define WEAK __attribute__((weak))
WEAK void collector_sample(char *name);
WEAK void collector_pause(void);
WEAK void collector_resume(void);
WEAK void collector_thread_pause(unsigned int tid);
WEAK void collector_thread_resume(unsigned int tid);
WEAK void collector_terminate_expt(void);
WEAK void collector_func_load(char *, char *, char *, void *, int, int, Lineno *);
WEAK void collector_func_unload(void *vaddr);
#define CALL(function, ...) (function ? function(__VA_ARGS__) : (void)0)

static long cpu_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

#define WORK(name) \
    __attribute__((noipa)) static void name(void) { \
        for (long end = cpu_ms() + 150; cpu_ms() < end;) \
            for (volatile int step = 0; step < 100000; step++) {} \
    }
WORK(first) WORK(second) WORK(third) WORK(hidden)

static pthread_barrier_t turn;
static unsigned int worker_tid;

static void *worker(void *unused) {
    worker_tid = gettid();
    void (*steps[])(void) = {hidden, first, hidden, second};
    for (int step = 0; step < 4; step++) {
        pthread_barrier_wait(&turn);
        steps[step]();
        pthread_barrier_wait(&turn);
    }
    return unused;
}

static void let_worker_step(void) {
    pthread_barrier_wait(&turn);
    pthread_barrier_wait(&turn);
}

static void threads(void) {
    pthread_t thread;
    pthread_barrier_init(&turn, NULL, 2);
    pthread_create(&thread, NULL, worker, NULL);
    CALL(collector_thread_pause, (unsigned int)thread);
    third();
    let_worker_step();
    CALL(collector_thread_resume, worker_tid);
    let_worker_step();
    CALL(collector_thread_pause, worker_tid);
    CALL(collector_pause);
    CALL(collector_resume);
    let_worker_step();
    CALL(collector_thread_resume, (unsigned int)thread);
    let_worker_step();
    pthread_join(thread, NULL);
}

/* Counts its argument down. The loop starts at offset 4. */
#if defined(__x86_64__)
static const unsigned char LOOP[] = {0x90, 0x90, 0x90, 0x90, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
#else
static const unsigned int LOOP[] = {0xd503201f, 0xf1000400, 0x54ffffe1, 0xd65f03c0};
#endif

static void generate(void) {
    char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, LOOP, sizeof LOOP);
    __builtin___clear_cache(code, code + sizeof LOOP);
    char *names[][3] = {{"old", "old_alias", "old.js"}, {"new", NULL, "new.js"}};
    for (unsigned int round = 0; round < 3; round++) {
        /* Enough to fill the log, so that it starts afresh. */
        for (int churn = 0; round == 1 && churn < 600; churn++) {
            static Lineno many[4000];
            CALL(collector_func_load, "brief", NULL, NULL, code + 2048, 16, 4000, many);
        }
        if (round == 1) usleep(1000000);
        Lineno lines[] = {{0, 100 * round + 1}, {4, 100 * round + 2}};
        if (round < 2) CALL(collector_func_load, names[round][0], names[round][1], names[round][2], code, sizeof LOOP, 2, lines);
        for (long end = cpu_ms() + 150; cpu_ms() < end;) ((void (*)(long))code)(1000000);
        CALL(collector_func_unload, code);
    }
}

int main(int count, char **words) {
    const char *mode = count > 1 ? words[1] : "";
    if (!strcmp(mode, "phases")) {
        first();
        CALL(collector_sample, "one");
        CALL(collector_pause);
        hidden();
        CALL(collector_resume);
        second();
        CALL(collector_sample, NULL);
    } else if (!strcmp(mode, "start")) {
        hidden();
        if (fork() == 0) return hidden(), hidden(), 0;
        CALL(collector_resume);
        first();
        wait(NULL);
    } else if (!strcmp(mode, "end")) {
        if (fork() == 0) return CALL(collector_terminate_expt), hidden(), 0;
        wait(NULL);
        first();
        CALL(collector_terminate_expt);
        CALL(collector_resume);
        while (access("go", F_OK)) hidden();
    } else if (!strcmp(mode, "threads")) {
        threads();
    } else if (!strcmp(mode, "generate")) {
        generate();
    }
    return 0;
}
