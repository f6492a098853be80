/* Code that runs from anonymous memory. The first argument picks how it gets there. */
#define _GNU_SOURCE
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define PAGE 65536

extern char __start_moved[], __stop_moved[];

/* It refers to no other address, so a copy runs anywhere. */
__attribute__((section("moved"), aligned(PAGE), noipa)) void count_down(long rounds) {
    for (volatile long left = rounds; left > 0; left--) {}
}

static void run(char *code) {
    for (clock_t end = clock() + CLOCKS_PER_SEC / 5; clock() < end;) ((void (*)(long))code)(1000000);
}

static char *copy_code(char *to, const char *from, size_t size, int flags) {
    to = mmap(to, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    memcpy(to, from, size);
    __builtin___clear_cache(to, to + size);
    return to;
}

int main(int argc, char **argv) {
    size_t size = __stop_moved - __start_moved, page = sysconf(_SC_PAGESIZE);
    if (argc > 1 && !strcmp(argv[1], "moved")) {
        /* As `node --use-largepages=on` does. */
        char *saved = copy_code(NULL, __start_moved, page, 0);
        run(copy_code(__start_moved, saved, page, MAP_FIXED));
        return 0;
    }
    /* The second name stays in the buffer until its code has run. */
    char *first = copy_code(NULL, __start_moved, size, 0), *second = copy_code(NULL, __start_moved, size, 0);
    char path[64];
    sprintf(path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    fprintf(map, "%lx %zx first\n", (long)first, size);
    fflush(map);
    fprintf(map, "%lx %zx second\n", (long)second, size);
    run(first);
    run(second);
    return fclose(map);
}
