// Chooses the allocations to report, and copies their stacks for the recorder to unwind.
//
// Each thread counts bytes down from an exponential draw, so a block is sampled with the chance
// 1 - e^(-size / interval). The interval depends only on the past, so dividing by that chance gives
// an unbiased estimate.
#include "hook.h"

#include <linux/futex.h>
#include <sys/uio.h>
#include <time.h>

enum {
    SMALLEST_INTERVAL = 1024,
    HIGHEST_LEVEL = 30,
    // All processes together aim at one sample in this many nanoseconds.
    SAMPLE_PERIOD = 500000,
    // The interval doubles each time that they get this many samples ahead.
    SAMPLES_PER_LEVEL = 64,
    // It also doubles with each this many sampled mappings, so that their table never fills.
    MAPPINGS_PER_LEVEL = 192,
    MOST_PIECES = 64,
    // For a stack whose top is not known, such as a coroutine's.
    PIECES_OF_OTHER_STACKS = 4,
    LARGEST_STACK = 64 << 20,
    // In nanoseconds, for the recorder to read an interpreter's frames.
    LONGEST_WAIT = 4000000,
    LONGEST_FIRST_WAIT = 50000000,
    // Waiting takes at most one part in this many of a process's time, and this much in a burst.
    WAITING_SHARE = 25,
    LONGEST_BURST = 50000000,
    // A wait counts as at most this many samples. More would make the interval leap, and the
    // estimates with it.
    MOST_COST = SAMPLES_PER_LEVEL / 2,
};

THREAD_LOCAL uint64_t countdown;
// The mean of the draw that `countdown` came from. It is 0 before the first.
static THREAD_LOCAL uint64_t interval;
static THREAD_LOCAL uint64_t random_state;

static uint64_t now(void) {
    struct timespec time = {0};
    if (!is_sandboxed) SYSTEM_CALL(clock_gettime, CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

// Stirring the time in parts a forked child's draws from its parent's.
static uint64_t random_bits(uint64_t time) {
    uint64_t bits = random_state += 0x9e3779b97f4a7c15u ^ time;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebu;
    return bits ^ bits >> 31;
}

// Minus the logarithm of a fraction of 2^32, in 65,536ths. Floating point would set the program's flags.
static uint64_t exponential(uint32_t fraction) {
    uint64_t zeros = __builtin_clz(fraction |= 1), mantissa = (uint64_t)fraction << zeros;
    uint64_t log2 = 0;
    for (int bit = 0; bit < 16; bit++) {
        mantissa = mantissa * mantissa >> 31;
        log2 = log2 << 1 | mantissa >> 32;
        mantissa >>= mantissa >> 32;
    }
    const uint64_t ln2 = 45426;
    return (((zeros + 1) << 16) - log2) * ln2 >> 16;
}

static void draw(uint64_t time, uint64_t cost) {
    uint64_t due = channel->due, ahead = (due > time ? due - time : 0) + cost * SAMPLE_PERIOD;
    // A race loses one sample's cost, which does no harm.
    channel->due = time + ahead;
    uint64_t level = ahead / SAMPLE_PERIOD / SAMPLES_PER_LEVEL, least = channel->least_level;
    uint64_t crowding = padded.live.mapping_count / MAPPINGS_PER_LEVEL;
    least = least > crowding ? least : crowding;
    level = level > least ? level : least;
    interval = (uint64_t)SMALLEST_INTERVAL << (level < HIGHEST_LEVEL ? level : HIGHEST_LEVEL);
    countdown = interval * exponential(random_bits(time)) >> 16;
}

// Sets the first clear bit and gives its number, so that few pages are ever touched. -1 if all are set.
int take_bit(_Atomic uint64_t *words, int count) {
    for (int index = 0; index < count / 64; index++) {
        for (uint64_t word = words[index]; ~word;) {
            int bit = __builtin_ctzll(~word);
            word = atomic_fetch_or(&words[index], 1ull << bit);
            if (!(word >> bit & 1)) return index * 64 + bit;
        }
    }
    return -1;
}

static void set_bit(_Atomic uint64_t *words, int bit) { words[bit / 64] |= 1ull << bit % 64; }

// After the last of its bytes, the block is the recorder's to reuse.
void shrink_block(int block, uint64_t bytes) {
    if (block == NO_BLOCK || channel->is_closed) return;
    struct block *entry = &channel->blocks[block];
    if (entry->owner != padded.live.owner) return;
    uint64_t left = entry->bytes_left;
    entry->changed_at = now();
    entry->bytes_left = left > bytes ? left - bytes : 0;
    set_bit(channel->changed_blocks, block);
}

// The C library keeps a thread's own variables just above its stack.
static uint64_t bytes_to_copy(uintptr_t sp) {
    uint64_t to_thread = (uintptr_t)&countdown - sp, to_main = main_stack_top - sp;
    uint64_t nearest = to_thread < to_main ? to_thread : to_main;
    return nearest < LARGEST_STACK ? nearest : PIECES_OF_OTHER_STACKS * PIECE_BYTES;
}

// The kernel copies, since it stops where a stack of the program's own making ends. Gives the
// number of pieces.
static int copy_stack(struct piece *piece) {
    uint64_t address = piece->sp, left = bytes_to_copy(address), pid = piece->pid;
    for (int count = 1;; count++) {
        size_t wanted = left < PIECE_BYTES ? left : PIECE_BYTES;
        struct iovec to = {piece->stack, wanted}, from = {(void *)address, wanted};
        long copied = SYSTEM_CALL(process_vm_readv, pid, &to, 1, &from, 1);
        piece->length = copied > 0 ? copied : 0;
        bool has_more = copied == PIECE_BYTES && left > PIECE_BYTES && count < MOST_PIECES;
        int next = has_more ? take_bit(channel->taken_pieces, PIECES) : -1;
        piece->next = next + 1;
        if (next < 0) return count;
        piece = &channel->pieces[next];
        address += PIECE_BYTES;
        left -= PIECE_BYTES;
    }
}

__attribute__((always_inline)) static inline void save_registers(struct piece *piece) {
#if defined(__x86_64__)
    __asm__ volatile(
        "mov %%rbx, 24(%2); mov %%rbp, 48(%2); mov %%r12, 96(%2); mov %%r13, 104(%2);"
        "mov %%r14, 112(%2); mov %%r15, 120(%2); mov %%rsp, %1; lea 0(%%rip), %0"
        : "=&a"(piece->pc), "=&d"(piece->sp)
        : "c"(piece->registers)
        : "memory");
#else
    register uint64_t pc __asm__("x0"), sp __asm__("x1"), *to __asm__("x2") = piece->registers;
    __asm__ volatile(
        "stp x19, x20, [%2, 152]; stp x21, x22, [%2, 168]; stp x23, x24, [%2, 184];"
        "stp x25, x26, [%2, 200]; stp x27, x28, [%2, 216]; stp x29, x30, [%2, 232];"
        "mov %1, sp; adr %0, ."
        : "=&r"(pc), "=&r"(sp)
        : "r"(to)
        : "memory");
    piece->pc = pc;
    piece->sp = sp;
#endif
}

static void ring_bell(void) {
    channel->bell++;
    SYSTEM_CALL(futex, &channel->bell, FUTEX_WAKE, 1);
}

// Python's frames are not on the stack, so the recorder reads them while this thread holds still.
// After one wait in vain, no thread waits until the recorder is back.
static void wait_for_recorder(struct piece *piece, bool is_first) {
    struct timespec longest = {0, is_first ? LONGEST_FIRST_WAIT : LONGEST_WAIT};
    SYSTEM_CALL(futex, &piece->wait, FUTEX_WAIT, WAITS, &longest);
    // The piece is not used again before this, since the recorder keeps those that say ANSWERED.
    if (atomic_exchange(&piece->wait, RUNS_ON) == WAITS) channel->is_answering = false;
}

static int take_sample(size_t size) {
    uint64_t time = now();
    if (!interval) {
        draw(time, 0);
        if (!__builtin_sub_overflow(countdown, size + SAMPLING_OVERHEAD, &countdown)) return NO_BLOCK;
    }
    int first = take_bit(channel->taken_pieces, PIECES);
    int block = first < 0 ? NO_BLOCK : take_bit(channel->taken_blocks, BLOCKS);
    if (block == NO_BLOCK) {
        if (first >= 0) channel->taken_pieces[first / 64] &= ~(1ull << first % 64);
        count_trouble(LOST);
        draw(time, 1);
        return NO_BLOCK;
    }
    struct piece *piece = &channel->pieces[first];
    uint64_t waits_due = padded.live.waits_due > time ? padded.live.waits_due : time;
    bool is_overdrawn = waits_due - time > (uint64_t)LONGEST_BURST * WAITING_SHARE;
    uint64_t none = 0;
    bool is_first = atomic_compare_exchange_strong(&padded.live.owner, &none, random_bits(time) | 1);
    // The recorder may need this program's mappings, and the program may be short.
    bool waits = (has_python || is_first) && channel->is_answering && !is_overdrawn;
    channel->blocks[block].owner = padded.live.owner;
    channel->blocks[block].bytes_left = size ? size : 1;
    piece->time = time;
    piece->size = size;
    piece->interval = interval;
    piece->pid = SYSTEM_CALL(getpid, 0);
    piece->tid = SYSTEM_CALL(gettid, 0);
    piece->block = block;
    piece->wait = waits ? WAITS : RUNS_ON;
    save_registers(piece);
    uint64_t cost = 1 + copy_stack(piece) / 4;
    set_bit(channel->ready_pieces, first);
    if (waits || is_first) ring_bell();
    if (waits) {
        wait_for_recorder(piece, is_first);
        uint64_t waited = now() - time;
        uint64_t owed = (waited < LONGEST_WAIT ? waited : LONGEST_WAIT) * WAITING_SHARE;
        padded.live.waits_due = waits_due + owed;
        cost += (owed + SAMPLE_PERIOD - 1) / SAMPLE_PERIOD;
    }
    draw(time, is_overdrawn || cost > MOST_COST ? MOST_COST : cost);
    return block;
}

// For an allocation that took `countdown` below zero. Gives its block, if it is sampled.
int sample(size_t size) {
    int block = NO_BLOCK;
    padded.live.samplers++;
    if (is_started && channel && !stands_aside && !channel->is_closed) {
        block = take_sample(size);
    } else {
        countdown = is_started ? UINT64_MAX : 0;
    }
    padded.live.samplers--;
    return block;
}
