/* relay ROUNDS: two processes pass a byte to and fro over pipes. Prints how many seconds that took. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
    int out[2], back[2];
    char byte = 0;
    if (argc != 2 || pipe(out) || pipe(back)) return 2;
    if (!fork()) {
        close(out[1]);
        while (read(out[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1) continue;
        return 0;
    }
    double start = seconds();
    for (long rounds = atol(argv[1]); rounds > 0; rounds--) {
        if (write(out[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1) return 1;
    }
    printf("%f\n", seconds() - start);
    return 0;
}
