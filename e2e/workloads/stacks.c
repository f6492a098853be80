/* stacks: ways to make a stack hard to follow. The first argument picks one.
 *
 *   cc -O2 -g -fomit-frame-pointer -pthread stacks.c -o stacks
 *   ./stacks SHAPE [MILLISECONDS [MICROSECONDS]]      CPU time in all, and in one turn
 *
 * Truth: the comment above each shape gives the stacks of practically all of its samples.
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline, noclone, no_icf))

static volatile uint64_t sink; /* stores after calls also prevent tail calls */
static long total_us, turn_us;

static long cpu_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

NOINLINE void leaf(long us) {
    long end = cpu_us() + us;
    for (uint64_t x = sink; cpu_us() < end; sink = x)
        for (int i = 0; i < 50000; i++) x = (x ^ (x >> 29)) * 0x9E3779B97F4A7C15u + 1;
}

/* main > outer > realigned > leaf. The unwind rule of realigned reads its frame's address. */
NOINLINE void realigned(int bytes) {
    _Alignas(64) volatile char block[64];
    volatile char rest[bytes];
    rest[0] = block[0] = 1;
    leaf(total_us);
    sink = rest[0] + block[0];
}

NOINLINE void outer(void (*shape)(int)) { shape(40), sink = 1; }

/* main > outer > with_buffer > leaf. */
NOINLINE void with_buffer(int fill) {
    volatile char buffer[1 << 20];
    memset((char *)buffer, fill, sizeof buffer);
    leaf(total_us);
    sink = buffer[0];
}

/* Every level has the same layout and the same contents, whoever called the first. */
NOINLINE void recurse(long depth, void (*bottom)(void)) {
    volatile char pad[512];
    pad[0] = (char)depth;
    depth > 1 ? recurse(depth - 1, bottom) : bottom();
    sink = pad[0];
}

/* main > left > recurse (200 times) > in_left > leaf, and the same for right, in turns. */
static void (*volatile chosen)(void);
static void bottom(void) { chosen(); }
NOINLINE void in_left(void) { leaf(turn_us), sink = 1; }
NOINLINE void in_right(void) { leaf(turn_us), sink = 2; }
NOINLINE void left(void) { chosen = in_left, recurse(200, bottom), sink = 1; }
NOINLINE void right(void) { chosen = in_right, recurse(200, bottom), sink = 2; }

/* in_thread > recurse (200 times) > works_and_sleeps, and then leaf or usleep. */
NOINLINE void works_and_sleeps(void) { leaf(total_us), sink = usleep(200000); }
NOINLINE void *in_thread(void *unused) { return recurse(200, works_and_sleeps), unused; }

/* main > in_library, which spends its time in the C library and sleeps there. */
static int compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }
NOINLINE void *in_library(void *unused) {
    int numbers[2000];
    char text[64];
    for (long end = cpu_us() + total_us; cpu_us() < end;) {
        for (int i = 0; i < 2000; i++) numbers[i] = rand() + snprintf(text, 64, "%f %d", i * 1.5, i);
        qsort(numbers, 2000, sizeof *numbers, compare);
    }
    return sink = usleep(200000), unused;
}

/* main > signalled > ... > on_signal > leaf, though the handler has a stack of its own. */
NOINLINE void on_signal(int number) { leaf(total_us), sink = number; }
NOINLINE void signalled(void) {
    stack_t stack = {.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_ONSTACK};
    sink = sigaltstack(&stack, NULL) || sigaction(SIGUSR1, &action, NULL) || raise(SIGUSR1);
}

#ifdef __GLIBC__
/* in_coroutine > leaf for three quarters, and main > with_coroutine > leaf for the rest. */
static ucontext_t main_context, coroutine;
NOINLINE void in_coroutine(void) {
    for (;;) leaf(3 * turn_us), swapcontext(&coroutine, &main_context);
}
NOINLINE void with_coroutine(void) {
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
    makecontext(&coroutine, in_coroutine, 0);
    while (cpu_us() < total_us) leaf(turn_us), swapcontext(&main_context, &coroutine);
}
#endif

#ifdef __x86_64__
/* main > outer > miscounts > leaf. The unwind entry of miscounts leaves out what it pushes, and so
 * takes a null pointer for its return address. */
void miscounts(int unused);
__asm__(".text; .type miscounts, @function; miscounts: .cfi_startproc;"
        "pushq $0; call long_leaf; popq %rax; ret; .cfi_endproc; .size miscounts, . - miscounts");
__attribute__((used)) NOINLINE void long_leaf(void) { leaf(total_us), sink = 1; }
#endif

static void run_thread(void *(*run)(void *)) {
    pthread_t thread;
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) || pthread_attr_setstacksize(&attributes, 1 << 20) ||
        pthread_create(&thread, &attributes, run, NULL) || pthread_join(thread, NULL))
        exit(1);
}

int main(int argc, char **argv) {
    total_us = 1000 * (argc > 2 ? atol(argv[2]) : 1000);
    turn_us = argc > 3 ? atol(argv[3]) : 5000;
#define SHAPE(name) if (argc > 1 && strcmp(argv[1], name) == 0)
    SHAPE("realigned") outer(realigned);
    SHAPE("buffer") outer(with_buffer);
    SHAPE("twins") while (cpu_us() < total_us) left(), right();
    SHAPE("thread") run_thread(in_thread);
    SHAPE("library") in_library(NULL), run_thread(in_library);
    SHAPE("handler") signalled();
#ifdef __GLIBC__
    SHAPE("coroutine") with_coroutine();
#endif
#ifdef __x86_64__
    SHAPE("miscounts") outer(miscounts);
#endif
    return sink = 0;
}
