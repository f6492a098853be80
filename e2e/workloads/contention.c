/* contention: waits whose cause is known.
 *
 *   cc -O2 -g -pthread contention.c -o contention
 *   ./contention SHAPE [MILLISECONDS]
 *
 * Truth:
 *   asleep    Workers wait in get_config for `config`, which "reloader" holds in reload_config.
 *   reloading The same with one worker.
 *   running   They wait for it while "reloader" runs `inside`, and never while it runs `outside`.
 *   brief     The same, with turns of a third of a millisecond.
 *   chain     "middle" holds `config` while it waits for `disk`, which "writer" holds in flush.
 *   deadlock  "north" and "south" each hold the lock that the other waits for.
 *   pool      Idle workers queue behind the one that waits for a client. Nobody is to blame.
 *   reply     One thread waits on a condition variable, which "server" signals after `answer`.
 *   jobs      A pool of three waits on that condition variable. Nobody is to blame.
 *   turns     Three functions hold `config` in turn. It prints how long "reader" waited for each.
 *   sockets   Eight threads each wait for a moment on one new socket after another.
 *   targets   One thread waits on each kind of thing.
 * "janitor" sleeps throughout, and keeps nobody waiting.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))
#define HOLDING(lock, ...) pthread_mutex_lock(&lock), __VA_ARGS__, pthread_mutex_unlock(&lock), sink++
#define SHAPE(name) if (!strcmp(argv[1], name))

pthread_mutex_t config = PTHREAD_MUTEX_INITIALIZER, disk = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t work = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t both;
static volatile long sink;
static int listener, client, ends[2], turn_us = 8000;

static long microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void spin(void) {
    for (long end = microseconds() + turn_us; microseconds() < end;)
        for (int i = 0; i < 1000; i++) sink++;
}

KEEP void inside(void) { spin(), sink++; }
KEEP void outside(void) { spin(), sink++; }
KEEP void get_config(void) { HOLDING(config, sink++); }
KEEP void reload_config(void) { HOLDING(config, usleep(150000)); }
KEEP void rebuild_config(void) { HOLDING(config, inside()); }
KEEP void flush(void) { HOLDING(disk, usleep(150000)); }
KEEP void append(void) { HOLDING(disk, sink++); }
KEEP void save_config(void) { HOLDING(config, append()); }

KEEP void worker(void) { get_config(), usleep(turn_us / 3); }
KEEP void sleeper(void) { reload_config(), usleep(50000); }
KEEP void runner(void) { rebuild_config(), outside(); }
KEEP void writer(void) { flush(), usleep(20000); }
KEEP void middle(void) { save_config(), usleep(2000); }
KEEP void janitor(void) { usleep(150000), sink++; }
KEEP void north(void) { HOLDING(config, pthread_barrier_wait(&both), append()); }
KEEP void south(void) { HOLDING(disk, pthread_barrier_wait(&both), get_config()); }
KEEP void acceptor(void) { HOLDING(config, sink = accept(listener, NULL, NULL)); }
KEEP void idler(void) { HOLDING(disk, pthread_cond_wait(&work, &disk)); }
KEEP void answer(void) { usleep(150000), sink++, pthread_cond_signal(&work); }
KEEP void on_pipe(void) { sink = read(ends[0], &(char){0}, 1); }
KEEP void on_socket(void) { sink = poll(&(struct pollfd){client, POLLIN, 0}, 1, -1); }
KEEP void on_child(void) { sink = wait(NULL); }
KEEP void on_file(void) { sink = flock(open("ledger", O_RDONLY), LOCK_EX); }

static volatile long waited[3], last_holder, reads;
KEEP void sleep_long(void) { HOLDING(config, last_holder = 0, usleep(90000)); }
KEEP void compute(void) { HOLDING(config, last_holder = 1, spin()); }
KEEP void sleep_briefly(void) { HOLDING(config, last_holder = 2, usleep(25000)); }
/* The reader can tell who kept it waiting only if no wait spans two turns. */
KEEP void let_read(void) {
    for (long seen = reads; reads == seen;) usleep(5000);
}
KEEP void take_turns(void) { sleep_long(), let_read(), compute(), let_read(), sleep_briefly(), let_read(); }

KEEP void reader(void) {
    long start = microseconds();
    HOLDING(config, waited[last_holder] += microseconds() - start, reads++);
    usleep(3000);
}

static struct sockaddr_in address = {.sin_family = AF_INET};

KEEP void call(void) {
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    if (!connect(fd, (void *)&address, sizeof address)) poll(&(struct pollfd){fd, POLLIN, 0}, 1, 15);
    close(fd);
}

static void *repeat(void *step) {
    for (;;) ((void (*)(void))step)();
    return NULL;
}

static pthread_t start(const char *name, void (*step)(void)) {
    pthread_t thread;
    pthread_create(&thread, NULL, repeat, step), pthread_setname_np(thread, name);
    return thread;
}

static pthread_t joined;
KEEP void on_thread(void) { sink = pthread_join(joined, NULL); }

static void start_targets(void) {
    int ready[2];
    if (pipe(ends) || pipe(ready)) exit(1);
    if (!fork()) prctl(PR_SET_NAME, "feeder"), prctl(PR_SET_PDEATHSIG, 9), sink = write(ready[1], "", 1), pause();
    close(ends[1]), sink = read(ready[0], &(char){0}, 1);
    client = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(client, (void *)&address, sizeof address) || flock(creat("ledger", 0644), LOCK_EX)) exit(1);
    dprintf(creat("port", 0644), "%d", ntohs(address.sin_port));
    start("on_pipe", on_pipe), start("on_socket", on_socket), start("on_child", on_child);
    start("on_file", on_file), start("on_thread", on_thread);
}

int main(int argc, char **argv) {
    if (argc < 2) return 2;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (void *)&address, sizeof address) || listen(listener, 1)) return 1;
    getsockname(listener, (void *)&address, &(socklen_t){sizeof address});
    pthread_barrier_init(&both, NULL, 2);
    joined = start("janitor", janitor);

    int workers = 0;
    SHAPE("asleep") workers = 3, start("reloader", sleeper);
    SHAPE("reloading") workers = 1, start("reloader", sleeper);
    SHAPE("running") workers = 2, start("reloader", runner);
    SHAPE("brief") workers = 1, turn_us = 333, start("reloader", runner);
    SHAPE("chain") workers = 2, start("writer", writer), start("middle", middle);
    SHAPE("deadlock") workers = 1, start("north", north), start("south", south);
    SHAPE("pool") for (int i = 0; i < 3; i++) start("acceptor", acceptor), start("idler", idler);
    SHAPE("reply") start("idler", idler), start("server", answer);
    SHAPE("jobs") start("idler", idler), start("idler", idler), start("idler", idler), start("server", answer);
    SHAPE("turns") turn_us = 45000, start("holder", take_turns), start("reader", reader);
    SHAPE("sockets") for (int i = 0; i < 8; i++) start("caller", call);
    SHAPE("targets") start_targets();
    while (workers--) start("worker", worker);
    usleep(1000 * (argc > 2 ? atoi(argv[2]) : 3000));
    SHAPE("turns") printf("sleep_long %ld000\ncompute %ld000\nsleep_briefly %ld000\n", waited[0], waited[1], waited[2]);
}
