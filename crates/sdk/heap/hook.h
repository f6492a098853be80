// The heap hook, which `record --memory` preloads. It takes no lock and allocates nothing, so it
// works in signal handlers, after a fork and while threads exit. It is linked to no C library, and
// uses only what both glibc and musl have.
#pragma once

#define _GNU_SOURCE
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/syscall.h>

#include "channel.h"

// Defines a function under a name that the C library's headers declare in their own way.
#define EXPORT(name, type, parameters)                                                       \
    __attribute__((visibility("default"))) type hooked_##name parameters __asm__(#name);     \
    type hooked_##name parameters
#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

// The functions that the hook stands in front of. A failed look-up allocates, so those that every C
// library has come first.
#define NEXT_FUNCTIONS(F)                                                                      \
    F(mmap) F(munmap) F(mremap) F(syscall) F(prctl) F(free) F(malloc) F(calloc) F(realloc)     \
    F(posix_memalign) F(aligned_alloc) F(memalign) F(valloc) F(execve) F(execvpe) F(fexecve)   \
    F(posix_spawn) F(posix_spawnp) F(system) F(popen) F(pvalloc) NEW_OPERATORS(F) DELETE_OPERATORS(F)
#define PLAIN_NEW_OPERATORS(F) F(_Znwm) F(_Znam) F(_ZnwmRKSt9nothrow_t) F(_ZnamRKSt9nothrow_t)
#define ALIGNED_NEW_OPERATORS(F)                                                               \
    F(_ZnwmSt11align_val_t) F(_ZnamSt11align_val_t) F(_ZnwmSt11align_val_tRKSt9nothrow_t)      \
    F(_ZnamSt11align_val_tRKSt9nothrow_t)
#define NEW_OPERATORS(F) PLAIN_NEW_OPERATORS(F) ALIGNED_NEW_OPERATORS(F)
#define DELETE_OPERATORS(F)                                                                    \
    F(_ZdlPv) F(_ZdaPv) F(_ZdlPvm) F(_ZdaPvm) F(_ZdlPvRKSt9nothrow_t) F(_ZdaPvRKSt9nothrow_t)  \
    F(_ZdlPvSt11align_val_t) F(_ZdaPvSt11align_val_t) F(_ZdlPvmSt11align_val_t)                \
    F(_ZdaPvmSt11align_val_t) F(_ZdlPvSt11align_val_tRKSt9nothrow_t)                           \
    F(_ZdaPvSt11align_val_tRKSt9nothrow_t)

#define NEXT_INDEX(name) NEXT_##name,
enum next { NEXT_FUNCTIONS(NEXT_INDEX) NEXT_COUNT };
// Calls the next definition of a function, which has this result and these parameters.
#define NEXT(name, type, parameters) ((type(*) parameters)next_function(NEXT_##name))

enum { BUCKET_BITS = 16, BUCKET_SLOTS = 8, MAPPINGS = 4096, NO_BLOCK = -1 };

// The sampled blocks of this process. A fork leaves the child's zeroed.
struct live {
    // Tells this process's blocks from those of others. It is 0 before the first.
    _Atomic uint64_t owner;
    // The threads that are taking a sample.
    _Atomic uint32_t samplers;
    // When the waits for the recorder so far would have taken their allowed share of the time.
    _Atomic uint64_t waits_due;
    // A bit for each used slot of a bucket. Most frees read nothing else.
    _Atomic uint8_t used[1 << BUCKET_BITS];
    // An address, above the number of its block. Later slots are seldom used, and so take no memory.
    _Atomic uint64_t slots[BUCKET_SLOTS][1 << BUCKET_BITS];
    // Mappings can be given back in parts, so they are found by their ranges.
    _Atomic uint64_t taken_mappings[MAPPINGS / 64];
    _Atomic uint32_t mapping_count;
    struct mapping {
        _Atomic uintptr_t start, end;
        int block;
    } mappings[MAPPINGS];
};

#pragma GCC visibility push(hidden)

// Wiping works on whole pages, which can be 64 KiB.
extern struct padded_live {
    char before[1 << 16];
    struct live live;
    char after[1 << 16];
} padded;

// library.c
extern void *next_functions[NEXT_COUNT];
extern const char *const next_names[NEXT_COUNT];
extern const char *library_path;
void find_next_functions(void);
void find_library(void);
bool library_is_at_its_path(void);

// start.c, whose functions annotations.c has too
extern struct channel *channel;
extern uintptr_t main_stack_top, allocator_start, allocator_end;
extern bool is_started, has_foreign_allocator, has_python;
extern _Atomic bool is_sandboxed, stands_aside;
bool library_is_reachable(void);
void count_trouble(enum trouble trouble);

// sampler.c
// How many bytes this thread allocates before its next sample.
extern THREAD_LOCAL uint64_t countdown;
int sample(size_t size);
void shrink_block(int block, uint64_t bytes);
int take_bit(_Atomic uint64_t *words, int count);

// live.c
void remember(void *address, int block);
int take_block(void *address);
void remember_mapping(void *start, size_t length, int block);
bool forget_mappings(void *start, size_t length);

// programs.c
void leave_environment(void);

#pragma GCC visibility pop

// Null only while this thread looks the functions up, or if there is none.
static inline void *next_function(enum next index) {
    if (UNLIKELY(!next_functions[index])) find_next_functions();
    return next_functions[index];
}

// Neighbouring blocks are often freed together, so they get neighbouring buckets, in one cache line.
static inline uint32_t bucket_of(const void *address) {
    uint64_t region = ((uintptr_t)address >> 14) * 0x9e3779b97f4a7c15u >> (64 - BUCKET_BITS);
    return (region + ((uintptr_t)address >> 4)) % (1 << BUCKET_BITS);
}

static inline bool may_be_sampled(const void *address) {
    return atomic_load_explicit(&padded.live.used[bucket_of(address)], memory_order_relaxed);
}

// It leaves errno alone, is no cancellation point, and passes by other preloaded libraries.
static inline long system_call(long number, long a, long b, long c, long d, long e, long f) {
#if defined(__x86_64__)
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
#else
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b,
                     x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e,
                     x5 __asm__("x5") = f;
    __asm__ volatile("svc 0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
#endif
}

#define SYSTEM_CALL(...) SYSTEM_CALL_6(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define SYSTEM_CALL_6(name, a, b, c, d, e, f, ...) \
    system_call(SYS_##name, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

// Calls the next wrapper of a system call, or the kernel while that is not known. An allocator may
// come here as it starts, holding a lock, and looking the wrapper up would call it again.
static inline long wrapped_call(enum next index, long number, long a, long b, long c, long d, long e,
                                long f) {
    long (*next)(long, ...) = (long (*)(long, ...))next_functions[index];
    if (next) return index == NEXT_syscall ? next(number, a, b, c, d, e, f) : next(a, b, c, d, e, f);
    long result = system_call(number, a, b, c, d, e, f);
    if (result >= 0 || result < -4095) return result;
    errno = -result;
    return -1;
}

#define WRAPPED_CALL(...) WRAPPED_CALL_6(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define WRAPPED_CALL_6(name, a, b, c, d, e, f, ...) \
    wrapped_call(NEXT_##name, SYS_##name, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
