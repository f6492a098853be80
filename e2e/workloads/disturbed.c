/* disturbed: system calls that wait while signals come which the program ignores.
 *
 *   cc -O2 -pthread disturbed.c -o disturbed
 *   ./disturbed [CHECK]
 *
 * Only a traced program is woken by such signals. Each check runs in a process of its own, and prints
 * its name and 0 if it went as it does alone, or else another number.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/io_uring.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

enum { SIZE = 16 << 20, TIMEOUT = 100 };

static char buffer[SIZE];
static int near_end, far_end = -1;
static struct sockaddr_in address;

static double milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

/* Runs the statements in a child, which ends with its parent at the latest. */
#define IN_CHILD(...) \
    if (!fork()) { \
        prctl(PR_SET_PDEATHSIG, SIGKILL); \
        __VA_ARGS__; \
        _exit(0); \
    }

static void signal_parent(int times) {
    while (times--) usleep(2000), kill(getppid(), SIGWINCH);
}

/* Signals come faster than any timeout, so one that each of them starts afresh would never end. */
static void be_pestered(void) { IN_CHILD(close(far_end), signal_parent(1 << 30)); }

/* The far end acts once the present call has been woken many times. */
#define AFTER_SIGNALS(...) \
    IN_CHILD(signal_parent(20), usleep(20000), __VA_ARGS__) close(far_end)

static int listen_on_loopback(int backlog) {
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    socklen_t size = sizeof address;
    address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    if (bind(listener, (void *)&address, size) || listen(listener, backlog)) exit(91);
    return getsockname(listener, (void *)&address, &size), listener;
}

static void open_connection(void) {
    int listener = listen_on_loopback(1), size = 1 << 16;
    near_end = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(near_end, SOL_SOCKET, SO_SNDBUF, &size, sizeof size);
    if (connect(near_end, (void *)&address, sizeof address)) exit(91);
    far_end = accept(listener, NULL, NULL);
}

static void open_terminal(int least_bytes, int tenths) {
    struct termios settings;
    far_end = posix_openpt(O_RDWR | O_NOCTTY), unlockpt(far_end);
    near_end = open(ptsname(far_end), O_RDWR | O_NOCTTY);
    if (tcgetattr(near_end, &settings)) exit(91);
    cfmakeraw(&settings), settings.c_cc[VMIN] = least_bytes, settings.c_cc[VTIME] = tenths;
    tcsetattr(near_end, TCSANOW, &settings);
}

static void put(int count) {
    if (write(far_end, buffer, count) != count) _exit(91);
}

static void set_timeout(int option) {
    setsockopt(near_end, SOL_SOCKET, option, &(struct timeval){0, TIMEOUT * 1000}, sizeof(struct timeval));
}

static void reset(void) { setsockopt(far_end, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger)); }

/* The kernel counts some timeouts in ticks, of which the first may be short. */
#define IS_EARLY_OR(wrong) ({ double start = milliseconds(); (wrong) || milliseconds() - start < TIMEOUT - 11; })

static int is_partial(ssize_t count) { return count > 0 && count < SIZE; }

/* The checks. Each is true if something went wrong. */

/* Its timeout counts whole milliseconds, and the signals come faster. */
static int epoll_timeout(void) {
    IN_CHILD(for (;;) usleep(50), kill(getppid(), SIGWINCH));
    return IS_EARLY_OR(epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, TIMEOUT));
}

static int receive_timeout(void) {
    open_connection(), set_timeout(SO_RCVTIMEO), put(10), be_pestered();
    return IS_EARLY_OR(recv(near_end, buffer, 100, MSG_WAITALL) != 10);
}

static int send_timeout(void) {
    open_connection(), set_timeout(SO_SNDTIMEO), be_pestered();
    return IS_EARLY_OR(!is_partial(write(near_end, buffer, SIZE)));
}

static int send_file_timeout(void) {
    int file = memfd_create("zeros", 0);
    open_connection(), set_timeout(SO_SNDTIMEO), be_pestered();
    return ftruncate(file, SIZE) || IS_EARLY_OR(!is_partial(sendfile(near_end, file, NULL, SIZE)));
}

static int connect_timeout(void) {
    listen_on_loopback(0);
    for (int i = 0; i < 3; i++) connect(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), (void *)&address, sizeof address);
    near_end = socket(AF_INET, SOCK_STREAM, 0), set_timeout(SO_SNDTIMEO), be_pestered();
    return IS_EARLY_OR(!connect(near_end, (void *)&address, sizeof address) || errno != EINPROGRESS);
}

static int terminal_timeout(void) {
    open_terminal(0, TIMEOUT / 100), be_pestered();
    return IS_EARLY_OR(read(near_end, buffer, 10) != 0);
}

static int terminal_pause(void) {
    open_terminal(10, TIMEOUT / 100), put(3), be_pestered();
    return IS_EARLY_OR(read(near_end, buffer, 10) != 3);
}

static int terminal_minimum(void) {
    open_terminal(10, 0), put(3);
    AFTER_SIGNALS(put(7), pause());
    return read(near_end, buffer, 100) != 10;
}

static int low_water(void) {
    open_connection(), setsockopt(near_end, SOL_SOCKET, SO_RCVLOWAT, &(int){50}, sizeof(int)), put(10);
    AFTER_SIGNALS(put(50), pause());
    return read(near_end, buffer, 100) < 50;
}

static int peek(void) {
    open_connection(), put(10);
    AFTER_SIGNALS(put(90), pause());
    return recv(near_end, buffer, 100, MSG_PEEK | MSG_WAITALL) != 100 || read(near_end, buffer, SIZE) != 100;
}

static int reset_receive(void) {
    open_connection(), put(10);
    AFTER_SIGNALS(reset());
    return recv(near_end, buffer, 100, MSG_WAITALL) != 10 || read(near_end, buffer, 1) != -1 || errno != ECONNRESET;
}

static int reset_send(void) {
    open_connection();
    AFTER_SIGNALS(reset());
    return !is_partial(write(near_end, buffer, SIZE)) || write(near_end, buffer, 1) != -1 || errno != ECONNRESET;
}

static int closed_peer(void) {
    open_connection();
    AFTER_SIGNALS(shutdown(far_end, SHUT_WR), usleep(20000));
    return !is_partial(write(near_end, buffer, SIZE));
}

static int asynchronous_events(void) {
    aio_context_t context = 0;
    struct io_event events[2];
    open_connection();
    struct iocb writable = {.aio_data = 1, .aio_lio_opcode = IOCB_CMD_POLL, .aio_fildes = near_end, .aio_buf = POLLOUT};
    struct iocb readable = {.aio_data = 2, .aio_lio_opcode = IOCB_CMD_POLL, .aio_fildes = near_end, .aio_buf = POLLIN};
    if (syscall(SYS_io_setup, 2, &context) || syscall(SYS_io_submit, context, 2, (struct iocb *[]){&writable, &readable}) != 2) exit(91);
    AFTER_SIGNALS(put(1), pause());
    return syscall(SYS_io_getevents, context, 2, 2, events, NULL) != 2 || events[0].data + events[1].data != 3;
}

/* It submits one request, which completes, and waits for two. Containers often have no io_uring. */
static int ring_timeout(void) {
    struct io_uring_params layout = {0};
    int ring = syscall(SYS_io_uring_setup, 2, &layout);
    if (ring < 0) return errno != EPERM && errno != ENOSYS;
    char *queue = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    struct io_uring_getevents_arg limit = {.ts = (uintptr_t) & (struct timespec){0, TIMEOUT * 1000000}};
    *(unsigned *)(queue + layout.sq_off.tail) = 1, be_pestered();
    int flags = IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG;
    return IS_EARLY_OR(syscall(SYS_io_uring_enter, ring, 1, 2, flags, &limit, sizeof limit) != 1) ||
           IS_EARLY_OR(syscall(SYS_io_uring_enter, ring, 0, 2, flags, &limit, sizeof limit) != 0);
}

static int no_restart_syscall(void) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_restart_syscall, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    struct timespec wait = {0, TIMEOUT * 1000000}, left = wait;
    be_pestered();
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, filter})) exit(91);
    return IS_EARLY_OR(nanosleep(&wait, NULL)) || IS_EARLY_OR(nanosleep(&left, &left)) || IS_EARLY_OR(poll(NULL, 0, TIMEOUT)) ||
           IS_EARLY_OR(!syscall(SYS_futex, &(int){0}, FUTEX_WAIT_PRIVATE, 0, &wait) || errno != ETIMEDOUT);
}

static void *make_children(void *unused) {
    for (;; wait(NULL)) IN_CHILD();
    return unused;
}

/* Counts the calls that are cut while two other threads make children. */
static int forking_threads(void) {
    int ends[2], poller = epoll_create1(0), wrong = 0;
    if (pipe(ends)) exit(91);
    IN_CHILD(while (read(ends[0], buffer, 1 << 16) > 0) usleep(100));
    for (int i = 0; i < 2; i++) pthread_create(&(pthread_t){0}, NULL, make_children, NULL);
    for (int i = 0; i < 150; i++) {
        double start = milliseconds();
        wrong += epoll_wait(poller, &(struct epoll_event){0}, 1, 3) || milliseconds() - start < 3;
        wrong += write(ends[1], buffer, 1 << 20) != 1 << 20;
    }
    return wrong < 80 ? wrong : 80;
}

static const struct {
    const char *name;
    int (*check)(void);
} CHECKS[] = {
    {"epoll-timeout", epoll_timeout},
    {"recv-timeout", receive_timeout},
    {"send-timeout", send_timeout},
    {"sendfile-timeout", send_file_timeout},
    {"connect-timeout", connect_timeout},
    {"terminal-timeout", terminal_timeout},
    {"terminal-pause", terminal_pause},
    {"terminal-minimum", terminal_minimum},
    {"low-water", low_water},
    {"peek", peek},
    {"reset-recv", reset_receive},
    {"reset-send", reset_send},
    {"closed-peer", closed_peer},
    {"aio", asynchronous_events},
    {"io_uring", ring_timeout},
    {"seccomp", no_restart_syscall},
    {"forking-threads", forking_threads},
};

int main(int argc, char **argv) {
    for (size_t i = 0; i < sizeof CHECKS / sizeof *CHECKS; i++) {
        if (argc > 1 && strcmp(argv[1], CHECKS[i].name)) continue;
        int status;
        IN_CHILD(alarm(60), _exit(CHECKS[i].check()));
        wait(&status);
        printf("%s %d\n", CHECKS[i].name, WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status)), fflush(stdout);
    }
    return 42;
}
