// Serves requests of about a millisecond. One in twenty-five also waits 30 ms in `flush_journal`.
// Usage: requests COUNT

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static double seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

__attribute__((noipa)) int parse_request(void) {
    for (double end = seconds() + 0.001; seconds() < end;) {
        for (volatile int step = 0; step < 20000; step++) {
        }
    }
    return 1;
}

__attribute__((noipa)) int flush_journal(void) { return usleep(30000) == 0; }

__attribute__((noipa)) int handle_request(long number) {
    return parse_request() + (number % 25 == 24 ? flush_journal() : 0) + 1;
}

int main(int count, char **arguments) {
    for (long number = 0; count > 1 && number < atol(arguments[1]); number++) {
        handle_request(number);
        usleep(500);
    }
}
