// Functions whose names are easily merged or misspelled. Each spins for some CPU time.
#include <ctime>
#include <vector>

#define INLINED inline __attribute__((always_inline))
#define APART __attribute__((noinline))
#define SPIN(milliseconds)                                                          \
    for (clock_t end = clock() + (milliseconds) * (CLOCKS_PER_SEC / 1000); clock() < end;) \
        for (int step = 0; step < 300000; step++) asm volatile("")

namespace shop {
namespace {
struct Cart {
    INLINED void total() { SPIN(60); }
};
struct Stock {
    INLINED void total() { SPIN(120); }
};
}  // namespace

static INLINED void audit() { SPIN(60); }

template <unsigned long Size, class... Items>
struct Ring {
    APART void turn(const std::vector<int>&) const { SPIN(60); }
};

template <class Item>
APART bool operator<(const Ring<8, Item>&, Item) {
    SPIN(60);
    return true;
}
}  // namespace shop

APART void checkout(int) {
    auto pay = []() __attribute__((always_inline)) { SPIN(60); };
    auto ship = []() __attribute__((always_inline)) { SPIN(120); };
    auto wrap = [](char) APART { SPIN(60); };
    pay();
    ship();
    wrap('a');
}

int main() {
    shop::Cart().total();
    shop::Stock().total();
    shop::audit();
    checkout(1);
    shop::Ring<8>().turn({});
    return shop::Ring<8, int>() < 1 ? 0 : 1;
}
