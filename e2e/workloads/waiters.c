// waiters lock: three workers queue for a lock that the main thread holds while it sleeps. It runs until ended.
// waiters idle: three workers wait for work that never comes, while the main thread computes for a moment.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;
static volatile unsigned long sink;

NOINLINE static void compute(void) {
    for (unsigned long i = 0; i < 1000000; i++) sink += i;
}

NOINLINE static void get_config(void) {
    pthread_mutex_lock(&lock);
    pthread_mutex_unlock(&lock);
    sink = 0;
}

static void *contend(void *unused) {
    for (;;) {
        get_config();
        usleep(2000);
    }
    return unused;
}

static void *wait_for_work(void *unused) {
    pthread_mutex_lock(&lock);
    for (;;) pthread_cond_wait(&has_work, &lock);
    return unused;
}

int main(int count, char **words) {
    int is_idle = count > 1 && strcmp(words[1], "idle") == 0;
    for (int number = 0; number < 3; number++) {
        pthread_t thread;
        char name[16];
        snprintf(name, sizeof name, "worker-%d", number);
        pthread_create(&thread, NULL, is_idle ? wait_for_work : contend, NULL);
        pthread_setname_np(thread, name);
    }
    while (!is_idle) {
        pthread_mutex_lock(&lock);
        usleep(100000);
        pthread_mutex_unlock(&lock);
        usleep(20000);
    }
    while (clock() < CLOCKS_PER_SEC / 2) compute();
    return 0;
}
