#include <ctime>

namespace geometry {
template <typename T> struct Grid {
    volatile T total = 0;
    __attribute__((noinline)) void sum(int cells) {
        for (int i = 0; i < cells; i++) total = total + i;
    }
};
}  // namespace geometry

int main() {
    geometry::Grid<long> grid;
    while (std::clock() < CLOCKS_PER_SEC / 3) grid.sum(1000000);
}
