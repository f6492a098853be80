/* Exports what a Python does. Its state is a heap of pointers into itself, which keep changing. */
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#ifndef MINOR
#define MINOR 99
#endif
#define WORDS 512

const unsigned long Py_Version = 0x030000f0 | MINOR << 16;
volatile unsigned long _PyRuntime[WORDS] = {1};

__attribute__((noinline)) void _PyEval_EvalFrameDefault(void) {
    unsigned long odd[] = {0, 3, -1ul, -8ul, (unsigned long)getpid(), (unsigned long)getpid()};
    for (int round = 0; round < 100000; round++) {
        int pick = rand();
        unsigned long pointer = (unsigned long)&_PyRuntime[rand() % (WORDS / 2)];
        _PyRuntime[rand() % WORDS] = pick % 4 ? pointer : odd[pick / 4 % 6];
    }
}

int main(void) {
    while (clock() < CLOCKS_PER_SEC / 2) {
        _PyEval_EvalFrameDefault();
    }
    return 0;
}
