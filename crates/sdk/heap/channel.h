// The memory that every hooked process shares with the recorder. It lies in the hook's own file,
// after the library. `recorder/src/linux/heap/channel.rs` has the same layout.
//
// Each step is one atomic operation on a bitmap, so a process that is killed or stopped holds up
// nobody. A block keeps its entry until the recorder has seen its free, so no free is ever dropped.
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum {
    CHANNEL_OFFSET = 1 << 20,
    BLOCK_BITS = 18,
    BLOCKS = 1 << BLOCK_BITS,
    PIECES = 2048,
    PIECE_BYTES = 16000,
    // A block counts as this much larger when it is sampled, so that empty ones are sampled too.
    SAMPLING_OVERHEAD = 16,
};

// Indexes of `troubles`.
enum trouble { LOST, SANITIZER, SANDBOX, UNHOOKED, TROUBLES };

// Values of a piece's `wait`.
enum { RUNS_ON, WAITS, ANSWERED };

// A sampled allocation that is live, or whose free the recorder has yet to see.
struct block {
    // The recorder clears it when it takes the block back, as from a process that it does not follow.
    _Atomic uint64_t owner;
    _Atomic uint64_t changed_at;
    _Atomic uint64_t bytes_left;
};

// Part of a copy of a stack. The first of a chain describes the allocation too.
struct piece {
    uint64_t time, size, interval, pc, sp;
    // By DWARF's numbers. Only those that a callee saves are set.
    uint64_t registers[31];
    uint32_t pid, tid, block, length;
    // Counted from 1.
    uint32_t next;
    _Atomic uint32_t wait;
    char stack[PIECE_BYTES];
};

struct channel {
    _Atomic uint32_t is_closed;
    // The recorder sleeps on it, and a thread that needs the recorder soon rings it.
    _Atomic uint32_t bell;
    // The recorder sets it whenever it looks, and a thread that waited in vain clears it.
    _Atomic uint32_t is_answering;
    // The recorder raises it as the live blocks grow in number.
    _Atomic uint32_t least_level;
    // When the samples so far would have been taken at the wanted rate.
    _Atomic uint64_t due;
    _Atomic uint64_t troubles[TROUBLES];
    // The hook sets bits, and the recorder clears them.
    _Atomic uint64_t taken_blocks[BLOCKS / 64], changed_blocks[BLOCKS / 64];
    _Atomic uint64_t taken_pieces[PIECES / 64], ready_pieces[PIECES / 64];
    struct block blocks[BLOCKS];
    struct piece pieces[PIECES];
};

_Static_assert(sizeof(struct channel) == 39764536, "channel.rs has this size too");
