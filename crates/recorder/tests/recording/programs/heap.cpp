// As heap.c, for the operators of C++.
#include <cassert>
#include <cstdint>
#include <new>

#define NAMED extern "C" __attribute__((noipa)) void

struct Block {
    char bytes[64 << 20];
};
struct alignas(4096) Aligned : Block {};

static void *volatile block;
static volatile std::size_t too_much = SIZE_MAX / 4;

NAMED keep_new() { block = new Block; }
NAMED keep_array() { block = new char[sizeof(Block)]; }
NAMED keep_aligned() { block = new Aligned; }
NAMED keep_nothrow() { block = new (std::nothrow) Block; }

NAMED free_all() {
    delete static_cast<Block *>(block = new Block);
    delete[] static_cast<char *>(block = new char[sizeof(Block)]);
    delete static_cast<Aligned *>(block = new Aligned);
}

static void fail() {
    bool has_thrown = false;
    try {
        block = new char[too_much];
    } catch (const std::bad_alloc &) {
        has_thrown = true;
    }
    assert(has_thrown && !new (std::nothrow) char[too_much]);
}

extern "C" int run(int with_failures) {
    if (with_failures) fail();
    keep_new();
    keep_array();
    keep_aligned();
    keep_nothrow();
    free_all();
    return 0;
}

int main(int argc, char **) { return run(argc == 1); }
