// Right: all of the work is under runtime.goexit > runtime.main > main.main.
package main

/*
#define NOINLINE __attribute__((noinline))
NOINLINE static void c_spin(void) { for (volatile long i = 0; i < 200000000; i++) {} }
NOINLINE static void c_plain(void) { c_spin(); __asm__ volatile(""); }

// Like most C libraries, it uses the frame pointer's register for something else.
NOINLINE static void c_busy(void) {
#ifdef __x86_64__
	__asm__ volatile("xor %%ebp, %%ebp" ::: "rbp");
#endif
	// Copies of the goroutine's stack start up to 150 ms after its first sample, so this lasts much longer.
	for (int i = 0; i < 12; i++) c_spin();
	__asm__ volatile("");
}
*/
import "C"

import "runtime"

//go:noinline
func plain() { C.c_plain() }

//go:noinline
func busy() { C.c_busy() }

// The runtime does this work on the thread's own stack.
//
//go:noinline
func onSystemStack() {
	// With more processors, waking them takes nearly all of the time, and this work gets no samples.
	runtime.GOMAXPROCS(1)
	var stats runtime.MemStats
	for i := 0; i < 400000; i++ {
		runtime.ReadMemStats(&stats)
	}
}

func main() {
	plain()
	busy()
	onSystemStack()
}
