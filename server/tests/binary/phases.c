/* For gprofng: works in two processes, marks a sample point, and leaks one block of three. */
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

void collector_sample(const char *name);

static volatile long sink;
static void *volatile block;

NOINLINE void spin(long milliseconds) {
    for (clock_t end = clock() + milliseconds * 1000; clock() < end;)
        for (long i = 0; i < 1000000; i++) sink += i;
}

NOINLINE void in_parent(void) { spin(300); }

NOINLINE void in_child(void) { spin(150); }

NOINLINE void allocate(void) {
    block = malloc(1000);
    block = realloc(block, 5000);
    block = malloc(300);
    free(block);
}

int main(void) {
    in_parent();
    collector_sample("halfway");
    if (fork() == 0) {
        in_child();
        return 0;
    }
    wait(NULL);
    allocate();
    return 0;
}
