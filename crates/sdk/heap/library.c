// What each preloaded library knows of itself: its path, and the functions behind it.
#include "hook.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>

#define NAME(name) #name,
const char *const next_names[NEXT_COUNT] = {NEXT_FUNCTIONS(NAME)};
void *next_functions[NEXT_COUNT];
const char *library_path;

static struct stat library_file;
static long first_user;

// It runs once, before `main`, since a later dlsym would clear an error that the program has yet to read.
void find_next_functions(void) {
    static THREAD_LOCAL volatile bool is_looking;
    static _Atomic bool is_done;
    if (is_looking || is_done) return;
    is_looking = true;
    int error = errno;
    for (int index = 0; index < NEXT_COUNT; index++) {
        next_functions[index] = dlsym(RTLD_NEXT, next_names[index]);
    }
    dlerror();
    errno = error;
    is_done = true;
    is_looking = false;
}

static long user_and_group(void) { return SYSTEM_CALL(getuid, 0) << 31 ^ SYSTEM_CALL(getgid, 0); }

void find_library(void) {
    first_user = user_and_group();
    Dl_info self;
    if (dladdr((void *)find_library, &self)) {
        library_path = self.dli_fname;
        SYSTEM_CALL(newfstatat, AT_FDCWD, library_path, &library_file);
    }
    // Go starts programs without the C library, where they could not be checked.
    if (dlsym(RTLD_DEFAULT, "_cgo_topofstack")) leave_environment();
    dlerror();
}

// The path leads through the recorder's pid, which another process may have by now. A process that
// has changed its user may still have the capabilities to follow it, but loses them at `exec`.
bool library_is_at_its_path(void) {
    struct stat now = {0};
    return user_and_group() == first_user && SYSTEM_CALL(newfstatat, AT_FDCWD, library_path, &now) == 0 &&
           now.st_dev == library_file.st_dev && now.st_ino == library_file.st_ino;
}
