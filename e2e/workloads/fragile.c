/* fragile: system calls that a stray signal or a tracer's interrupt would cut short.
 *
 *   cc -O2 -pthread fragile.c -o fragile
 *   ./fragile [MILLISECONDS [CHECK]]
 *
 * Repeats each check for that long, and prints its name and how often it went wrong. Alone, every
 * count is 0 and the exit status is 42. Transfers are checked byte by byte.
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { SIZE = 1 << 20 };

static unsigned char pattern[SIZE], buffer[SIZE];
static volatile long sink;
static volatile sig_atomic_t signals_seen;
static int poller, near_end, device, file;
static pid_t peer;

static double milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static void work(void) {
    for (int i = 0; i < 30000; i++) sink += i;
}

static void count_signal(int number) { signals_seen += number > 0; }

static int exit_code(pid_t child) {
    int status;
    return waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static struct iovec *in_pieces(unsigned char *bytes) {
    static struct iovec pieces[3];
    pieces[0] = (struct iovec){bytes, 300001};
    pieces[1] = (struct iovec){bytes + 300001, 0};
    pieces[2] = (struct iovec){bytes + 300001, SIZE - 300001};
    return pieces;
}

/* What runs at the far end. Each gives its exit status. */

static int check_stream(int end) {
    long at = 0;
    for (ssize_t count; (count = read(end, buffer, at + 16384 > SIZE ? SIZE - at : 16384)) > 0;) {
        if (memcmp(buffer, pattern + at, count)) return 1;
        at = (at + count) % SIZE;
    }
    return at != 0;
}

static int send_stream(int end) {
    for (long at = 0; send(end, pattern + at, 4096, MSG_NOSIGNAL) > 0;) at = (at + 4096) % SIZE;
    return 0;
}

static int send_with_descriptors(int end, unsigned char *bytes, size_t count) {
    int descriptors[3] = {device, device, device};
    char control[CMSG_SPACE(sizeof descriptors)] __attribute__((aligned(8)));
    *(struct cmsghdr *)control = (struct cmsghdr){CMSG_LEN(sizeof descriptors), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA((struct cmsghdr *)control), descriptors, sizeof descriptors);
    struct msghdr message = {NULL, 0, &(struct iovec){bytes, count}, 1, control, sizeof control, 0};
    return sendmsg(end, &message, MSG_NOSIGNAL) > 0;
}

/* Each message is asked for. Its first byte brings descriptors, which end the call that receives them. */
static int send_descriptors(int end) {
    while (read(end, buffer, 1) > 0 && send_with_descriptors(end, pattern, 1))
        for (long at = 0; at < SIZE; at += 4096) send(end, pattern + at, 4096, MSG_NOSIGNAL);
    return 0;
}

/* The last piece of each message brings descriptors. `sent` bytes of the first one have gone already. */
static int send_late_descriptors_after(int end, long sent) {
    do
        for (; sent < SIZE - 4096; sent += 4096) send(end, pattern + sent, 4096, MSG_NOSIGNAL);
    while (sent = 0, send_with_descriptors(end, pattern + SIZE - 4096, 4096));
    return 0;
}

static int send_late_descriptors(int end) {
    return send_late_descriptors_after(end, 0);
}

/* The receiver waits for a while, and an ignored signal then reaches it in the middle of its message. */
static int signal_before_descriptors(int end) {
    usleep(300000);
    send(end, pattern, 4096, MSG_NOSIGNAL), usleep(20000);
    kill(getppid(), SIGWINCH), usleep(20000);
    return send_late_descriptors_after(end, 4096);
}

/* Bytes that were sent before the receiver asked for credentials have none, and would end its call. */
static int send_credentials(int end) {
    return setsockopt(end, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) || send_stream(end);
}

static int send_slowly(int end) {
    for (long at = 0; send(end, pattern + at, 8, MSG_NOSIGNAL) > 0; at = (at + 8) % 64) {
        if (at == 32) kill(getppid(), SIGWINCH);
        usleep(100);
    }
    return 0;
}

static int stay_silent(int end) { return read(end, buffer, 1) != 0; }

/* Signals that the parent ignores, faster than its timeouts. It gives up if they never expire. */
static int pester(int end) {
    for (int i = 0; i < 5000 && !poll(&(struct pollfd){end, POLLIN, 0}, 1, 2); i++) kill(getppid(), SIGWINCH);
    return !poll(&(struct pollfd){end, POLLIN, 0}, 1, 0);
}

/* The checks. Each is true if something went wrong. */

static int epoll(void) { return work(), epoll_wait(poller, &(struct epoll_event){0}, 1, 1) < 0; }

static int sleeps(void) { return work(), poll(NULL, 0, 1) < 0 || usleep(100); }

static int signal_wait(void) {
    sigset_t none;
    sigemptyset(&none), work();
    return sigtimedwait(&none, NULL, &(struct timespec){0, 200000}) < 0 && errno == EINTR;
}

static int socket_timeout(void) {
    setsockopt(near_end, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 1000}, sizeof(struct timeval));
    return work(), recv(near_end, buffer, 1, 0) < 0 && errno == EINTR;
}

static int timeouts(void) {
    sigset_t none;
    sigemptyset(&none);
    double start = milliseconds();
    if (epoll_wait(poller, &(struct epoll_event){0}, 1, 20)) return 1;
    if (sigtimedwait(&none, NULL, &(struct timespec){0, 20000000}) < 0 && errno == EINTR) return 1;
    return milliseconds() - start < 40;
}

static int pestered_socket(void) {
    setsockopt(near_end, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 30000}, sizeof(struct timeval));
    double start = milliseconds();
    return recv(near_end, buffer, 1, 0) >= 0 || errno != EAGAIN || milliseconds() - start < 25;
}

static int child_exit(void) {
    pid_t child = fork();
    if (!child) usleep(500), _exit(0);
    return (epoll_wait(poller, &(struct epoll_event){0}, 1, 10) < 0) | exit_code(child);
}

static int write_whole(void) { return write(near_end, pattern, SIZE) != SIZE; }
static int write_pieces(void) { return writev(near_end, in_pieces(pattern), 3) != SIZE; }
static int write_with_flags(void) { return pwritev2(near_end, in_pieces(pattern), 3, -1, RWF_HIPRI) != SIZE; }
static int send_file(void) { return sendfile(near_end, file, &(off_t){0}, SIZE) != SIZE; }

static int send_message(void) {
    return sendmsg(near_end, &(struct msghdr){.msg_iov = in_pieces(pattern), .msg_iovlen = 3}, 0) != SIZE;
}

static int send_messages(void) {
    struct mmsghdr messages[3] = {0};
    for (int i = 0; i < 3; i++) messages[i].msg_hdr = (struct msghdr){.msg_iov = in_pieces(pattern), .msg_iovlen = 3};
    int is_wrong = sendmmsg(near_end, messages, 3, 0) != 3;
    for (int i = 0; i < 3; i++) is_wrong |= messages[i].msg_len != SIZE;
    return is_wrong;
}

static int splice_whole(void) {
    int ends[2];
    if (pipe(ends) || fcntl(ends[1], F_SETPIPE_SZ, SIZE) < SIZE || write(ends[1], pattern, SIZE) != SIZE) return 1;
    return (splice(ends[0], NULL, near_end, NULL, 2 * SIZE, 0) != SIZE) | close(ends[0]) | close(ends[1]);
}

static int receive_messages(void) {
    struct iovec pieces[8];
    struct mmsghdr messages[8] = {0};
    for (int i = 0; i < 8; i++) {
        pieces[i] = (struct iovec){memset(buffer + 8 * i, 1, 8), 8};
        messages[i].msg_hdr = (struct msghdr){.msg_iov = pieces + i, .msg_iovlen = 1};
    }
    return recvmmsg(near_end, messages, 8, 0, NULL) != 8 || memcmp(buffer, pattern, 64);
}

static int is_not_pattern(ssize_t count) {
    int is_wrong = count != SIZE || memcmp(buffer, pattern, SIZE);
    return memset(buffer, 0, SIZE), is_wrong;
}

static int receive_all(void) { return is_not_pattern(recv(near_end, buffer, SIZE, MSG_WAITALL)); }

static int receive_message(void) {
    struct msghdr message = {.msg_iov = in_pieces(buffer), .msg_iovlen = 3};
    return is_not_pattern(recvmsg(near_end, &message, MSG_WAITALL));
}

static int closed_descriptors(struct msghdr *message) {
    struct cmsghdr *first = CMSG_FIRSTHDR(message);
    int count = 0;
    while (first && CMSG_LEN(count * sizeof(int)) < first->cmsg_len && !close(((int *)CMSG_DATA(first))[count])) count++;
    return count;
}

static int receive_descriptors(void) {
    char control[256] __attribute__((aligned(8)));
    struct msghdr message = {NULL, 0, in_pieces(buffer), 3, control, sizeof control, 0};
    if (write(near_end, "", 1) != 1) return 1;
    if (recvmsg(near_end, &message, MSG_WAITALL) != 1 || closed_descriptors(&message) != 3) return 1;
    message.msg_controllen = sizeof control;
    return is_not_pattern(recvmsg(near_end, &message, MSG_WAITALL)) || message.msg_controllen;
}

/* In every other call only one of them fits. The bytes after the room must stay as they are. */
static int receive_late_descriptors(void) {
    char control[64] __attribute__((aligned(8))) = {0};
    size_t room = sink++ % 2 ? CMSG_LEN(sizeof(int)) : CMSG_SPACE(3 * sizeof(int));
    struct msghdr message = {NULL, 0, in_pieces(buffer), 3, control, room, 0};
    int is_wrong = is_not_pattern(recvmsg(near_end, &message, MSG_WAITALL));
    int is_cut = room == CMSG_LEN(sizeof(int));
    is_wrong |= closed_descriptors(&message) != (is_cut ? 1 : 3) || message.msg_flags != (is_cut ? MSG_CTRUNC : 0);
    return is_wrong || memcmp(control + room, (char[64]){0}, sizeof control - room);
}

static int receive_credentials(void) {
    char control[256] __attribute__((aligned(8)));
    struct msghdr message = {NULL, 0, in_pieces(buffer), 3, control, sizeof control, 0};
    setsockopt(near_end, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int));
    return is_not_pattern(recvmsg(near_end, &message, MSG_WAITALL)) || !message.msg_controllen;
}

static int read_device(void) {
    memset(buffer, 1, SIZE);
    long turn = sink++ % 3;
    ssize_t count = turn == 0   ? read(device, buffer, SIZE)
                    : turn == 1 ? readv(device, in_pieces(buffer), 3)
                                : preadv2(device, in_pieces(buffer), 3, -1, RWF_HIPRI);
    return count != SIZE || memchr(buffer, 1, SIZE);
}

/* One call lists it all, so the next finds nothing. */
static int list_folder(void) {
    int folder = open("/usr/bin", O_RDONLY);
    return (getdents64(folder, buffer, SIZE) <= 0 || getdents64(folder, buffer, SIZE)) | close(folder);
}

static int get_random(void) { return getrandom(buffer, SIZE, 0) != SIZE; }

static int spawn(void) {
    pid_t child;
    return posix_spawn(&child, "/bin/true", NULL, NULL, (char *[]){"true", NULL}, environ) || exit_code(child);
}

static int handlers(void) {
    signals_seen = 0;
    raise(SIGRTMIN), raise(SIGTRAP);
    return signals_seen != 2;
}

/* A signal that has a handler must still end a wait. */
static int handled_wait(void) {
    pid_t child = fork();
    if (!child)
        for (;;) usleep(1000), kill(getppid(), SIGTRAP);
    int is_wrong = epoll_wait(poller, &(struct epoll_event){0}, 1, 20000) != -1 || errno != EINTR;
    kill(child, SIGKILL), exit_code(child);
    return is_wrong;
}

static int job_control(void) {
    int status;
    pid_t child = fork();
    if (!child) raise(SIGSTOP), _exit(3);
    int is_wrong = waitpid(child, &status, WUNTRACED) != child || !WIFSTOPPED(status);
    return kill(child, SIGCONT) | (exit_code(child) != 3) | is_wrong;
}

/* A write that ends short for a reason of its own must stay short. */
static int broken_pipe(void) {
    int ends[2];
    if (pipe(ends)) return 1;
    pid_t child = fork();
    if (!child) _exit(read(ends[0], buffer, 1) != 1);
    close(ends[0]);
    ssize_t count = write(ends[1], pattern, SIZE);
    return close(ends[1]) | exit_code(child) | (count <= 0 || count == SIZE);
}

static const struct {
    const char *name;
    int (*check)(void);
    int (*far_end)(int);
    int over_pipe;
} CHECKS[] = {
    {"epoll", epoll, NULL, 0},
    {"sleeps", sleeps, NULL, 0},
    {"signal-wait", signal_wait, NULL, 0},
    {"socket-timeout", socket_timeout, stay_silent, 0},
    {"timeouts", timeouts, pester, 0},
    {"pestered-socket", pestered_socket, pester, 0},
    {"child-exit", child_exit, NULL, 0},
    {"pipe-write", write_whole, check_stream, 1},
    {"pipe-writev", write_pieces, check_stream, 1},
    {"pwritev2", write_with_flags, check_stream, 1},
    {"socket-write", write_whole, check_stream, 0},
    {"sendmsg", send_message, check_stream, 0},
    {"sendmmsg", send_messages, check_stream, 0},
    {"splice", splice_whole, check_stream, 0},
    {"recvmmsg", receive_messages, send_slowly, 0},
    {"sendfile", send_file, check_stream, 0},
    {"recv-waitall", receive_all, send_stream, 0},
    {"recvmsg-waitall", receive_message, send_stream, 0},
    {"read-device", read_device, NULL, 0},
    {"getdents", list_folder, NULL, 0},
    {"getrandom", get_random, NULL, 0},
    {"spawn", spawn, NULL, 0},
    {"handlers", handlers, NULL, 0},
    {"handled-wait", handled_wait, NULL, 0},
    {"job-control", job_control, NULL, 0},
    {"broken-pipe", broken_pipe, NULL, 0},
    /* These come last, since a tracer that has met one of them stops the thread at every call. */
    {"recvmsg-first", receive_late_descriptors, signal_before_descriptors, 0},
    {"recvmsg-descriptors", receive_descriptors, send_descriptors, 0},
    {"recvmsg-credentials", receive_credentials, send_credentials, 0},
    {"recvmsg-late-descriptors", receive_late_descriptors, send_late_descriptors, 0},
};

static void start_peer(int (*far_end)(int), int over_pipe) {
    int ends[2];
    if (over_pipe ? pipe(ends) : socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) exit(1);
    if (!(peer = fork())) close(ends[1]), _exit(far_end(ends[0]));
    close(ends[0]), near_end = ends[1];
}

int main(int argc, char **argv) {
    double length = argc > 1 ? atof(argv[1]) : 500;
    for (long i = 0; i < SIZE; i++) pattern[i] = i * i >> 9 ^ i;
    poller = epoll_create1(0), device = open("/dev/zero", O_RDONLY), file = memfd_create("pattern", 0);
    if (write(file, pattern, SIZE) != SIZE) return 1;
    signal(SIGRTMIN, count_signal), signal(SIGTRAP, count_signal), signal(SIGPIPE, SIG_IGN);

    for (size_t i = 0; i < sizeof CHECKS / sizeof *CHECKS; i++) {
        if (argc > 2 && strcmp(argv[2], CHECKS[i].name)) continue;
        if (CHECKS[i].far_end) start_peer(CHECKS[i].far_end, CHECKS[i].over_pipe);
        long wrong = 0;
        /* The file `stop` ends a long run early. */
        for (double end = milliseconds() + length; milliseconds() < end && access("stop", F_OK);)
            wrong += CHECKS[i].check() != 0;
        if (CHECKS[i].far_end) close(near_end), wrong += exit_code(peer) != 0;
        printf("%s %ld\n", CHECKS[i].name, wrong), fflush(stdout);
    }
    return 42;
}
