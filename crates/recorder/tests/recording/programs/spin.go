package main

import (
	"os"
	"runtime"
)

//go:noinline
func spin(steps int) uint64 {
	x := uint64(1)
	for i := 0; i < steps; i++ {
		x = (x^(x>>29))*0x9E3779B97F4A7C15 + 1
	}
	return x
}

//go:noinline
func worker(done chan uint64) {
	done <- spin(300_000_000)
}

func main() {
	// The collector runs on the runtime's own stacks.
	for i := 0; i < 300; i++ {
		runtime.GC()
	}
	done := make(chan uint64)
	go worker(done)
	if <-done == 0 {
		os.Exit(1)
	}
}
