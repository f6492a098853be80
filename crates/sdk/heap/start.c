// Finds the allocator behind the hook, and joins the recording.
#include "hook.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <time.h>

struct channel *channel;
uintptr_t main_stack_top, allocator_start, allocator_end;
bool is_started, has_foreign_allocator, has_python;
_Atomic bool is_sandboxed, stands_aside;

void count_trouble(enum trouble trouble) {
    if (channel) channel->troubles[trouble]++;
}

bool library_is_reachable(void) {
    return channel && !channel->is_closed && !is_sandboxed && library_is_at_its_path();
}

static int find_allocator(struct dl_phdr_info *object, size_t size, void *address) {
    (void)size;
    for (int index = 0; index < object->dlpi_phnum; index++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[index];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && (uintptr_t)address - start < segment->p_memsz) {
            allocator_start = start;
            allocator_end = start + segment->p_memsz;
            return 1;
        }
    }
    return 0;
}

static struct channel *open_channel(void) {
    long file = SYSTEM_CALL(openat, AT_FDCWD, library_path, O_RDWR | O_CLOEXEC);
    if (file < 0) return NULL;
    long address = -1;
    struct stat library_file = {0};
    if (SYSTEM_CALL(fstat, file, &library_file) == 0 &&
        library_file.st_size == CHANNEL_OFFSET + sizeof *channel) {
        address = SYSTEM_CALL(mmap, 0, sizeof *channel, PROT_READ | PROT_WRITE, MAP_SHARED, file,
                              CHANNEL_OFFSET);
    }
    SYSTEM_CALL(close, file);
    if (address < 0) return NULL;
    SYSTEM_CALL(madvise, address, sizeof *channel, MADV_DONTDUMP);
    return (struct channel *)address;
}

// A child must not report the frees of its parent's blocks, however it was forked.
static bool wipe_on_fork(void) {
    uintptr_t mask = getauxval(AT_PAGESZ) - 1, start = (uintptr_t)&padded.live & ~mask;
    uintptr_t end = ((uintptr_t)(&padded.live + 1) + mask) & ~mask;
    return SYSTEM_CALL(madvise, start, end - start, MADV_WIPEONFORK) == 0;
}

static bool is_defined(const char *name) { return dlsym(RTLD_DEFAULT, name); }

__attribute__((constructor)) static void start(void) {
    int error = errno;
    dl_iterate_phdr(find_allocator, next_function(NEXT_malloc));
    has_foreign_allocator =
        (uintptr_t)dlsym(RTLD_NEXT, "getauxval") - allocator_start >= allocator_end - allocator_start;
    has_python = is_defined("Py_Initialize");
    // Only the sanitizers that replace the allocator have this.
    bool is_sanitized = is_defined("__sanitizer_get_allocated_size");
    find_library();
    main_stack_top = getauxval(AT_RANDOM);
    if (library_path) channel = open_channel();
    if (is_sanitized || !wipe_on_fork()) {
        stands_aside = true;
        // `malloc` then leaves no frame of its own in the sanitizer's reports.
        has_foreign_allocator = false;
        count_trouble(is_sanitized ? SANITIZER : UNHOOKED);
    }
    is_started = true;
    errno = error;
}

// A filter may kill the program for a system call that only the hook makes.
static void enter_sandbox(void) {
    stands_aside = true;
    if (is_sandboxed) return;
    // The filter can reach threads that are in the middle of a sample.
    struct timespec millisecond = {0, 1000000};
    for (int waits = 0; waits < 100 && padded.live.samplers; waits++) SYSTEM_CALL(nanosleep, &millisecond);
    is_sandboxed = true;
    count_trouble(SANDBOX);
}

EXPORT(prctl, int, (int option, long a, long b, long c, long d)) {
    if (option == PR_SET_SECCOMP) enter_sandbox();
    return WRAPPED_CALL(prctl, option, a, b, c, d);
}

EXPORT(syscall, long, (long number, long a, long b, long c, long d, long e, long f)) {
    // The operations above 1 of seccomp only ask what the kernel can do.
    if (UNLIKELY((number == SYS_seccomp && (int)a <= 1) ||
                 (number == SYS_prctl && (int)a == PR_SET_SECCOMP))) {
        enter_sandbox();
    }
    return wrapped_call(NEXT_syscall, number, a, b, c, d, e, f);
}
