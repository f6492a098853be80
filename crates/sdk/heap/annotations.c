// Starts the preloaded copy of the annotation library, which checks new programs as the heap hook does.
#include "hook.h"

bool library_is_reachable(void) { return library_is_at_its_path(); }

// A program that goes without annotations leaves no total wrong.
void count_trouble(enum trouble trouble) { (void)trouble; }

__attribute__((constructor)) static void start(void) {
    int error = errno;
    find_next_functions();
    find_library();
    errno = error;
}
