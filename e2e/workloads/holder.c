// The workers wait for a lock that "reloader" holds while it sleeps. "janitor" only sleeps.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

static pthread_mutex_t config = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t end;
static atomic_bool is_over;

static void *work(void *name) {
    pthread_setname_np(pthread_self(), name);
    while (!is_over) {
        pthread_mutex_lock(&config);
        pthread_mutex_unlock(&config);
        for (volatile int step = 0; step < 300000; step++) {
        }
    }
    return 0;
}

static void *reload(void *name) {
    pthread_setname_np(pthread_self(), name);
    for (int round = 0; round < 10; round++) {
        pthread_mutex_lock(&config);
        usleep(30000);
        pthread_mutex_unlock(&config);
        usleep(120000);
    }
    is_over = 1;
    pthread_barrier_wait(&end);
    return 0;
}

static void *rest(void *name) {
    pthread_setname_np(pthread_self(), name);
    pthread_barrier_wait(&end);
    return 0;
}

int main(void) {
    void *(*jobs[])(void *) = {work, work, reload, rest, rest};
    char *names[] = {"worker-1", "worker-2", "reloader", "janitor", "porter"};
    pthread_t threads[5];
    pthread_barrier_init(&end, 0, 3);
    for (int i = 0; i < 5; i++) pthread_create(&threads[i], 0, jobs[i], names[i]);
    for (int i = 0; i < 5; i++) pthread_join(threads[i], 0);
}
