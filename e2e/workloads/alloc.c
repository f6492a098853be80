/* alloc: a program that does little but allocate and free.
 *
 *   cc -O2 -g -fomit-frame-pointer alloc.c -o alloc
 *   ./alloc [MILLION_BLOCKS]      fixed work (default 20)
 *
 * Truth: most CPU time is in malloc and free, and what they call.
 */
#include <stdint.h>
#include <stdlib.h>

#define SLOTS 4096

static void *volatile slots[SLOTS];

int main(int argc, char **argv) {
    long blocks = (argc > 1 ? atol(argv[1]) : 20) * 1000000;
    uint64_t x = 1;
    while (blocks--) {
        x = x * 6364136223846793005u + 1442695040888963407u;
        size_t slot = (x >> 32) % SLOTS;
        free(slots[slot]);
        slots[slot] = malloc(16 + (x >> 52));
    }
    return 0;
}
