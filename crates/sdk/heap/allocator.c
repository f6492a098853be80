// The allocator's functions. Each passes its call on to the next library that defines it.
#include "hook.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>

static inline bool is_due(size_t size) {
    return UNLIKELY(__builtin_sub_overflow(countdown, size + SAMPLING_OVERHEAD, &countdown));
}

__attribute__((noinline)) static void forget_sampled(void *address) {
    shrink_block(take_block(address), UINT64_MAX);
}

static inline void forget(void *address) {
    if (UNLIKELY(may_be_sampled(address))) forget_sampled(address);
}

// `before` is the countdown before the allocator was called. It has changed if that call was
// counted already, as when `operator new` calls `malloc`.
static inline void *counted(uint64_t before, void *address, size_t size) {
    if (countdown != before || !address) return address;
    // jemalloc and mimalloc have ways of their own to free a block. Its reuse gives those away.
    if (has_foreign_allocator) forget(address);
    if (is_due(size)) remember(address, sample(size));
    return address;
}

#define RETURN_COUNTED(call, size) \
    uint64_t before = countdown;   \
    void *address = call;          \
    return counted(before, address, size)

// The look-up of the functions gets no memory, and does without.
__attribute__((noinline)) static void *slow_malloc(size_t size) {
    if (!next_function(NEXT_malloc)) return NULL;
    RETURN_COUNTED(NEXT(malloc, void *, (size_t))(size), size);
}

// The countdown stays at 0 until the hook has started, so the next function is known here.
EXPORT(malloc, void *, (size_t size)) {
    uint64_t left;
    if (UNLIKELY(__builtin_sub_overflow(countdown, size + SAMPLING_OVERHEAD, &left) ||
                 has_foreign_allocator || !left)) {
        return slow_malloc(size);
    }
    countdown = left;
    return ((void *(*)(size_t))next_functions[NEXT_malloc])(size);
}

__attribute__((noinline)) static void slow_free(void *address) {
    forget(address);
    if (next_function(NEXT_free)) NEXT(free, void, (void *))(address);
}

EXPORT(free, void, (void *address)) {
    void (*next)(void *) = (void (*)(void *))next_functions[NEXT_free];
    if (UNLIKELY(may_be_sampled(address) || !next)) {
        slow_free(address);
    } else {
        next(address);
    }
}

EXPORT(calloc, void *, (size_t count, size_t size)) {
    if (!next_function(NEXT_calloc)) return NULL;
    RETURN_COUNTED(NEXT(calloc, void *, (size_t, size_t))(count, size), count * size);
}

// The old block is taken out first, since another thread may get its address before the call returns.
EXPORT(realloc, void *, (void *old, size_t size)) {
    int block = UNLIKELY(may_be_sampled(old)) ? take_block(old) : NO_BLOCK;
    uint64_t before = countdown;
    void *address = NEXT(realloc, void *, (void *, size_t))(old, size);
    if (UNLIKELY(block != NO_BLOCK)) {
        if (address || !size) {
            shrink_block(block, UINT64_MAX);
        } else {
            remember(old, block);
        }
    }
    return counted(before, address, size);
}

EXPORT(reallocarray, void *, (void *old, size_t count, size_t size)) {
    if (!__builtin_mul_overflow(count, size, &size)) return realloc(old, size);
    errno = ENOMEM;
    return NULL;
}

EXPORT(posix_memalign, int, (void **address, size_t alignment, size_t size)) {
    uint64_t before = countdown;
    int error = NEXT(posix_memalign, int, (void **, size_t, size_t))(address, alignment, size);
    if (!error) counted(before, *address, size);
    return error;
}

#define ALIGNED(name)                                                                  \
    EXPORT(name, void *, (size_t alignment, size_t size)) {                            \
        RETURN_COUNTED(NEXT(name, void *, (size_t, size_t))(alignment, size), size);   \
    }
#define PAGED(name) \
    EXPORT(name, void *, (size_t size)) { RETURN_COUNTED(NEXT(name, void *, (size_t))(size), size); }
ALIGNED(aligned_alloc)
ALIGNED(memalign)
PAGED(valloc)
PAGED(pvalloc)

typedef void *new_operator(size_t, size_t, size_t);

// The C++ library of a plug-in is out of the hook's sight. It is needed only to fail in the right way.
static void *new_for_plug_in(enum next index, size_t size, size_t a, size_t b, void *caller) {
    void *address = NULL;
    if (index < NEXT__ZnwmSt11align_val_t) {
        address = malloc(size ? size : 1);
    } else if (posix_memalign(&address, a < sizeof address ? sizeof address : a, size ? size : 1)) {
        address = NULL;
    }
    if (address) return address;
    // One operator may jump to another, whose caller then seems to be the hook.
    static THREAD_LOCAL void *own;
    Dl_info info;
    if (dladdr(caller, &info) && info.dli_fname != library_path) {
        own = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    }
    void *next = own ? dlsym(own, next_names[index]) : NULL;
    if (!next && (own = dlopen("libstdc++.so.6", RTLD_LAZY))) next = dlsym(own, next_names[index]);
    if (!next) abort();
    return ((new_operator *)next)(size, a, b);
}

// Arguments that a variant lacks are passed on all the same, which does no harm.
#define NEW(name)                                                                                \
    EXPORT(name, void *, (size_t size, size_t a, size_t b)) {                                    \
        new_operator *next = (new_operator *)next_function(NEXT_##name);                         \
        if (!next) return new_for_plug_in(NEXT_##name, size, a, b, __builtin_return_address(0)); \
        RETURN_COUNTED(next(size, a, b), size);                                                  \
    }
#define DELETE(name)                                                       \
    EXPORT(name, void, (void *address, size_t a, size_t b)) {              \
        forget(address);                                                   \
        if (next_function(NEXT_##name)) {                                  \
            NEXT(name, void, (void *, size_t, size_t))(address, a, b);     \
        } else {                                                           \
            free(address);                                                 \
        }                                                                  \
    }
NEW_OPERATORS(NEW)
DELETE_OPERATORS(DELETE)

static size_t in_whole_pages(size_t length) {
    size_t mask = getauxval(AT_PAGESZ) - 1;
    return (length + mask) & ~mask;
}

static void *counted_mapping(void *address, size_t length) {
    length = in_whole_pages(length);
    if (address != MAP_FAILED && is_due(length)) remember_mapping(address, length, sample(length));
    return address;
}

// Files, stacks and address space that is only reserved are no heap. Nor is what the allocator maps
// for itself, since the blocks in it are counted.
EXPORT(mmap, void *, (void *at, size_t length, int access, int flags, int file, long offset)) {
    void *address = (void *)WRAPPED_CALL(mmap, at, length, access, flags, file, offset);
    if (address != MAP_FAILED && flags & MAP_FIXED) forget_mappings(address, in_whole_pages(length));
    uintptr_t caller = (uintptr_t)__builtin_return_address(0);
    bool is_heap = (flags & (MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK)) == MAP_ANONYMOUS &&
                   access & PROT_WRITE && (caller < allocator_start || caller >= allocator_end);
    return is_heap ? counted_mapping(address, length) : address;
}

__attribute__((visibility("default"), alias("mmap"))) void *hooked_mmap64(
    void *, size_t, int, int, int, long) __asm__("mmap64");

EXPORT(munmap, int, (void *address, size_t length)) {
    forget_mappings(address, in_whole_pages(length));
    return WRAPPED_CALL(munmap, address, length);
}

// Only a mapping that was sampled is known to be heap.
EXPORT(mremap, void *, (void *old, size_t old_length, size_t length, int flags, void *at)) {
    bool is_heap = forget_mappings(old, in_whole_pages(old_length));
    void *address = (void *)WRAPPED_CALL(mremap, old, old_length, length, flags, at);
    if (is_heap && address == MAP_FAILED) counted_mapping(old, old_length);
    return is_heap ? counted_mapping(address, length) : address;
}

// For `flamewatch_annotate::Sampled`. What its allocator does between these two is not counted.
EXPORT(flamewatch_heap_enter, uint64_t, (void)) {
    uint64_t before = countdown;
    if (is_started) countdown = UINT64_MAX;
    return before;
}

EXPORT(flamewatch_heap_leave, void, (uint64_t before, void *address, size_t size)) {
    countdown = before;
    counted(before, address, size);
}

EXPORT(flamewatch_heap_forget, void, (void *address)) { forget(address); }
