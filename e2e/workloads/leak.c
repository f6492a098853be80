/* leak: one function keeps a little, and another allocates far more and frees all of it.
 *
 *   cc -O2 -g leak.c -o leak
 *   ./leak [ROUNDS]      default 400
 *
 * Truth: `leak` keeps 200,000 bytes a round. `churn` allocates 40 MiB a round, and keeps nothing.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char *volatile block;

__attribute__((noipa)) static void churn(void) {
    memset(block = malloc(40 << 20), 1, 4 << 20);
    free(block);
}

__attribute__((noipa)) static void leak(void) {
    for (int count = 0; count < 200; count++) memset(block = malloc(1000), 1, 1000);
}

int main(int argc, char **argv) {
    for (long rounds = argc > 1 ? atol(argv[1]) : 400; rounds > 0; rounds--) {
        churn();
        leak();
        usleep(2000);
    }
    return 0;
}
