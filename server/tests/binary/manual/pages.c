#include "flamewatch.h"

static void work(long steps) {
    for (volatile long step = 0; step < steps; step++) {}
}

int main(void) {
    for (int page = 1; page <= 10; page++) {
        flamewatch_tag("side", page % 2 ? "right" : "left");

        flamewatch_label_push("lay out", FLAMEWATCH_LAYOUT_Reflow);
        work(15000000);
        flamewatch_label_pop();

        flamewatch_label_push("paint", FLAMEWATCH_GRAPHICS);
        work(5000000);
        flamewatch_label_pop();

        flamewatch_marker("page done");
        flamewatch_counter("pages", page);
    }
    collector_sample("all pages");
    return 0;
}
