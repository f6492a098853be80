/* locks: threads that do little but take and release one mutex.
 *
 *   cc -O2 -g -fomit-frame-pointer -pthread locks.c -o locks
 *   ./locks [THREADS [MILLION_TURNS]]      fixed work, shared out (default 4 40)
 *
 * Truth: most CPU time is in pthread_mutex_lock and pthread_mutex_unlock, and
 * what they call. With more than one thread the mutex is contended.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define MOST_THREADS 64

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static long turns, counter;

static void *take_turns(void *unused) {
    for (long i = 0; i < turns; i++) {
        pthread_mutex_lock(&mutex);
        counter++;
        pthread_mutex_unlock(&mutex);
    }
    return unused;
}

int main(int argc, char **argv) {
    pthread_t threads[MOST_THREADS];
    long count = argc > 1 ? atol(argv[1]) : 4;
    if (count < 1 || count > MOST_THREADS) {
        fputs("locks: THREADS must be from 1 to 64\n", stderr);
        return 2;
    }
    turns = (argc > 2 ? atol(argv[2]) : 40) * 1000000 / count;
    for (long i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, take_turns, NULL)) return 1;
    for (long i = 0; i < count; i++) pthread_join(threads[i], NULL);
    return counter != turns * count;
}
