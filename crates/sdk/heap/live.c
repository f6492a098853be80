// Finds the sampled block at an address that is being freed.
#include "hook.h"

struct padded_live padded;

void remember(void *address, int block) {
    if (block == NO_BLOCK) return;
    uint32_t bucket = bucket_of(address);
    for (int slot = 0; slot < BUCKET_SLOTS; slot++) {
        if (!(atomic_fetch_or(&padded.live.used[bucket], 1 << slot) >> slot & 1)) {
            padded.live.slots[slot][bucket] = (uintptr_t)address << BLOCK_BITS | block;
            return;
        }
    }
    // Its free could not be seen, and it must not pass for a leak.
    count_trouble(LOST);
    shrink_block(block, UINT64_MAX);
}

// Only the owner of an address asks for it, so nobody else empties its slot.
int take_block(void *address) {
    uint32_t bucket = bucket_of(address);
    for (unsigned used = padded.live.used[bucket]; used; used &= used - 1) {
        int slot = __builtin_ctz(used);
        uint64_t entry = padded.live.slots[slot][bucket];
        if (entry && (entry ^ (uintptr_t)address << BLOCK_BITS) < BLOCKS) {
            padded.live.slots[slot][bucket] = 0;
            padded.live.used[bucket] &= ~(1 << slot);
            return entry % BLOCKS;
        }
    }
    return NO_BLOCK;
}

void remember_mapping(void *start, size_t length, int block) {
    if (block == NO_BLOCK) return;
    int index = take_bit(padded.live.taken_mappings, MAPPINGS);
    if (index < 0) {
        count_trouble(LOST);
        shrink_block(block, UINT64_MAX);
        return;
    }
    struct mapping *mapping = &padded.live.mappings[index];
    padded.live.mapping_count++;
    mapping->block = block;
    mapping->start = (uintptr_t)start;
    mapping->end = (uintptr_t)start + length;
}

static void forget_part(int index, uintptr_t from, uintptr_t to) {
    struct mapping *mapping = &padded.live.mappings[index];
    uintptr_t start = mapping->start, end = mapping->end;
    int block = mapping->block;
    if ((from == start && to == end) || to - from >= channel->blocks[block].bytes_left) {
        if (!atomic_exchange(&mapping->end, 0)) return;
        padded.live.mapping_count--;
        padded.live.taken_mappings[index / 64] &= ~(1ull << index % 64);
        shrink_block(block, UINT64_MAX);
        return;
    }
    if (from == start) mapping->start = to;
    if (to == end) mapping->end = from;
    shrink_block(block, to - from);
}

// Says whether a sampled mapping lay in the range.
bool forget_mappings(void *address, size_t length) {
    uintptr_t from = (uintptr_t)address, to = from + length;
    bool has_found = false;
    for (int word = 0; word < MAPPINGS / 64; word++) {
        for (uint64_t bits = padded.live.taken_mappings[word]; bits; bits &= bits - 1) {
            int index = word * 64 + __builtin_ctzll(bits);
            struct mapping *mapping = &padded.live.mappings[index];
            uintptr_t end = mapping->end, start = mapping->start;
            // Another thread may reuse the entry between the two reads.
            if (start < to && from < end && end == mapping->end) {
                forget_part(index, from > start ? from : start, to < end ? to : end);
                has_found = true;
            }
        }
    }
    return has_found;
}
