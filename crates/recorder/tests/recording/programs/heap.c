// Allocates in the ways and the places that a heap hook can get wrong. Each `keep_` function leaks
// one block of BLOCK bytes, and each `free_` function leaks nothing. No interval comes near BLOCK.
#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define NAMED __attribute__((noipa)) static void
#define BLOCK (64 << 20)

static char *volatile block;
static volatile size_t too_much = SIZE_MAX / 2;

static char *map(size_t length) {
    return mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

NAMED keep_malloc(void) { block = malloc(BLOCK); }
NAMED keep_calloc(void) { block = calloc(BLOCK / 8, 8); }
NAMED keep_realloc(void) { block = realloc(block = malloc(BLOCK / 2), BLOCK); }
NAMED keep_failed_realloc(void) { assert(!realloc(block = malloc(BLOCK), too_much)); }
NAMED keep_aligned(void) { block = aligned_alloc(4096, BLOCK); }
NAMED keep_memalign(void) { assert(!posix_memalign((void **)&block, 64, BLOCK)); }
NAMED keep_mmap(void) { block = map(BLOCK); }
NAMED keep_mremap(void) { block = mremap(map(BLOCK / 2), BLOCK / 2, BLOCK, MREMAP_MAYMOVE); }

NAMED keep_trimmed(void) {
    block = map(3 * BLOCK);
    assert(!munmap(block, BLOCK) && !munmap(block + 2 * BLOCK, BLOCK));
}

NAMED free_mmap(void) { assert(!munmap(map(BLOCK), BLOCK)); }

NAMED free_small(void) {
    errno = EDOM;
    for (int count = 0; count < 2000; count++) free(block = malloc(100));
    assert(errno == EDOM);
}

NAMED allocate_for_thread(void) { block = malloc(BLOCK); }
NAMED keep_at_thread_exit(void *unused) { block = malloc(BLOCK + (size_t)unused * 0); }

static void *free_in_thread(void *key) {
    free(block);
    pthread_setspecific(*(pthread_key_t *)key, key);
    return NULL;
}

NAMED keep_in_handler(int number) { block = malloc(BLOCK + number * 0); }
NAMED keep_on_own_stack(void) { block = malloc(BLOCK); }

NAMED keep_deep(int depth) {
    volatile char room[1000];
    room[0] = 0;
    if (depth) keep_deep(depth - 1);
    if (!depth) block = malloc(BLOCK + room[0]);
    room[1] = 0;
}

NAMED keep_in_child(void) { block = malloc(BLOCK); }
NAMED keep_though_child_frees(void) { block = malloc(BLOCK); }
NAMED keep_after_exec(void) { block = malloc(BLOCK); }

static void succeeds(pid_t child) {
    int status;
    assert(waitpid(child, &status, 0) == child && status == 0);
}

static void calls(void) {
    void (*all[])(void) = {keep_malloc,   keep_calloc, keep_realloc, keep_failed_realloc, keep_aligned,
                           keep_memalign, keep_mmap,   keep_mremap,  keep_trimmed,        free_mmap,
                           free_small};
    for (size_t index = 0; index < sizeof all / sizeof *all; index++) all[index]();
}

static void places(char *self) {
    pthread_key_t key;
    pthread_t thread;
    allocate_for_thread();
    pthread_key_create(&key, keep_at_thread_exit);
    assert(!pthread_create(&thread, NULL, free_in_thread, &key) && !pthread_join(thread, NULL));
    signal(SIGUSR1, keep_in_handler);
    raise(SIGUSR1);
    keep_deep(200);

#ifdef __GLIBC__
    // Nothing can be read above this stack.
    static ucontext_t caller, callee;
    char *stack = map(3 << 14);
    assert(!mprotect(stack + (2 << 14), 1 << 14, PROT_NONE) && !getcontext(&callee));
    callee.uc_stack = (stack_t){.ss_sp = stack, .ss_size = 2 << 14};
    callee.uc_link = &caller;
    makecontext(&callee, keep_on_own_stack, 0);
    assert(!swapcontext(&caller, &callee));
#else
    keep_on_own_stack();
#endif

    keep_though_child_frees();
    pid_t child = fork();
    if (!child) {
        free(block);
        keep_in_child();
        for (int file = 3; file < 1024; file++) close(file);
        execl(self, self, "again", NULL);
    }
    succeeds(child);
}

// It would be killed for the call that copies a stack.
static void sandbox(void) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {4, code};
    allocate_for_thread();
    assert(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    assert(!syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter));
    free(block);
    calls();
}

static void meet(const char *said, const char *awaited) {
    fclose(fopen(said, "w"));
    while (access(awaited, F_OK)) usleep(1000);
}

NAMED touch_early(void) { memset(block = map(BLOCK), 1, BLOCK / 2); }

NAMED touch_and_keep(void) {
    memset(block = map(BLOCK), 1, BLOCK);
    // A tail call would leave no frame.
    block = NULL;
}

NAMED touch_and_return(void) {
    memset(block = map(BLOCK), 1, BLOCK / 4);
    munmap(block, BLOCK);
}

NAMED touch_huge(void) {
    madvise(block = map(8 * BLOCK), 8 * BLOCK, MADV_HUGEPAGE);
    for (long at = 0; at < 8 * BLOCK; at += 4096) block[at] = 1;
}

int main(int argc, char **argv) {
    assert(argc == 2);
    if (!strcmp(argv[1], "calls")) calls();
    if (!strcmp(argv[1], "places")) places(argv[0]);
    if (!strcmp(argv[1], "again")) keep_after_exec();
    if (!strcmp(argv[1], "sandbox")) sandbox();
    if (!strcmp(argv[1], "touch")) {
        touch_early();
        meet("ready", "go");
        touch_and_return();
        touch_and_keep();
        meet("touched", "never");
    }
    if (!strcmp(argv[1], "huge")) {
        touch_huge();
        meet("touched", "never");
    }
    if (!strcmp(argv[1], "outlive")) {
        meet("ready", "go");
        calls();
        assert(!system("env > environment 2> complaints"));
    }
    return 0;
}
