// Calls functions of awkward shapes, and logs when each call began and ended.
//
// A line of calls.log is a tid and four times: before the call, at its first step, at its last step,
// and after it. A call that did not return has 0 for the last two.

#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <sys/wait.h>
#include <thread>
#include <time.h>
#include <unistd.h>

#define APART extern "C" __attribute__((noipa))

struct Call {
    long before = 0, first = 0, last = 0, after = 0;
};

static FILE *call_log;
static jmp_buf escape;

APART long now() {
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

APART void note(const Call &call) {
    fprintf(call_log, "%d %ld %ld %ld %ld\n", gettid(), call.before, call.first, call.last, call.after);
}

APART void work(Call &call) {
    call.first = now();
    usleep(300);
    call.last = now();
}

APART void fail(Call &call, int way) {
    call.first = now();
    note(call);
    if (way == 1) throw way;
    longjmp(escape, 1);
}

#define LOGGED(statement) { Call call = {now()}; statement; call.after = now(); note(call); }

APART void recursive(Call &own, int depth) {
    long first = now();
    if (depth > 0) LOGGED(recursive(call, depth - 1));
    work(own);
    own.first = first;
}

// Some calls throw, and some jump out.
APART int unwound(Call &call, int way) {
    if (way) fail(call, way);
    work(call);
    return 1;
}

// It ends by jumping to `work`, which others call too.
APART void tail(Call &call, int way) {
    if (way) fail(call, way);
    work(call);
}

APART void not_tail(Call &call, int) { work(call); }

// Six returns, of which only three could be watched.
APART void many(Call &call, int way);
asm(".text; .globl many; .type many, @function; many: .cfi_startproc\n"
    "push %rsi; .cfi_adjust_cfa_offset 8; call work; pop %rsi; .cfi_adjust_cfa_offset -8\n"
    ".rept 5; dec %esi; jns 1f; ret; 1:\n.endr; ret\n"
    ".cfi_endproc; .size many, . - many");

APART void looping(int rounds);
asm(".text; .globl looping; .type looping, @function; looping: .cfi_startproc\n"
    "dec %edi; jg looping; ret; .cfi_endproc; .size looping, . - looping");

APART int tiny(int number) { return number + 1; }

static inline __attribute__((always_inline)) void folded_in() { usleep(1); }

// The same call instruction leads to `tail` and past it, with the same registers each time.
static void (*volatile target)(Call &, int);
static volatile int next_way;
static Call shared_call;
APART int dispatch() {
    target(shared_call, next_way);
    return 1;
}

// Its call is skipped by a jump to the address that the call returns to.
static volatile bool is_skipped;
APART void skip_or_call(Call &call, int way, int skips);
asm(".text; .globl skip_or_call; .type skip_or_call, @function; skip_or_call: .cfi_startproc\n"
    "push %rsi; .cfi_adjust_cfa_offset 8; test %edx, %edx; jnz 1f; call tail\n"
    "1: pop %rsi; .cfi_adjust_cfa_offset -8; ret; .cfi_endproc; .size skip_or_call, . - skip_or_call");
APART int maybe() {
    skip_or_call(shared_call, next_way, is_skipped);
    return 1;
}

// One round in three throws, and the next goes around `tail`.
static void decoys(int (*caller)()) {
    for (static volatile int round; round < 150; round = round + 1) {
        is_skipped = round % 3 == 1;
        target = is_skipped ? not_tail : tail;
        next_way = round % 3 == 0;
        shared_call = {now()};
        try {
            caller();
            shared_call.after = now();
            if (!is_skipped) note(shared_call);
        } catch (int) {
        }
        usleep(3000);
    }
}

static void recurse() {
    for (int round = 0; round < 20; round++) LOGGED(recursive(call, 4));
}

int main(int, char **arguments) {
    std::string mode = arguments[1];
    call_log = fopen("calls.log", "a");
    setlinebuf(call_log);
    if (mode == "recursive") {
        std::thread first(recurse), second(recurse);
        recurse();
        first.join(), second.join();
        if (fork() == 0) recurse(), exit(0);
        wait(nullptr);
    } else if (mode == "unwound") {
        for (volatile int round = 0; round < 90; round = round + 1) {
            try {
                if (!setjmp(escape)) LOGGED(unwound(call, round % 3));
            } catch (int) {
            }
        }
    } else if (mode == "many") {
        for (volatile int round = 0; round < 60; round = round + 1) LOGGED(many(call, round % 6));
    } else if (mode == "dispatch") {
        decoys(dispatch);
    } else if (mode == "maybe") {
        decoys(maybe);
    } else if (mode == "library") {
        for (int round = 0; round < 50; round++) getppid();
    } else {
        fclose(fopen("started", "w"));
        while (access("enough", F_OK)) {
            for (int round = 0; round < 1000 && mode == "flood"; round++) tiny(round);
            LOGGED(unwound(call, 0));
            folded_in();
            looping(3);
        }
    }
}
