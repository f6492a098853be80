// Spends its time in C and in three functions, two of which look like a C compiler's fragments.
package main

/*
__attribute__((noinline)) static void c_spin(void) { for (volatile long i = 0; i < 100000000; i++) {} }
*/
import "C"

var sink int

//go:noinline
func spin() {
	for i := 0; i < 150000000; i++ {
		sink += i
	}
}

//go:noinline
func part() {
	for i := 0; i < 150000000; i++ {
		sink ^= i
	}
}

//go:noinline
func cold() {
	for i := 0; i < 150000000; i++ {
		sink -= i
	}
}

//go:noinline
func neverRuns() {
	for i := 0; i < 3; i++ {
		println(sink, i, sink*3, i*5, sink/7, i+9, sink-11, i^13, sink+15, i*17, sink*19)
	}
}

func main() {
	if sink < 0 {
		neverRuns()
	}
	spin()
	part()
	cold()
	C.c_spin()
}
