// Computes under a label and allocates, and writes a CPU profile and a heap profile.
package main

import (
	"context"
	"os"
	"runtime"
	"runtime/pprof"
)

var kept [][]byte
var result uint64

func mix(hash, next uint64) uint64 { return hash*31 + (next ^ hash>>7) }

//go:noinline
func compute(rounds uint64) {
	for i := range rounds {
		result = mix(result, i)
	}
}

//go:noinline
func hoard() {
	for range 200 {
		kept = append(kept, make([]byte, 1<<14))
	}
	kept = append([][]byte{}, kept[:50]...)
}

func create(name string) *os.File {
	file, err := os.Create(name)
	if err != nil {
		panic(err)
	}
	return file
}

func main() {
	runtime.MemProfileRate = 1
	hoard()
	runtime.GC()
	pprof.WriteHeapProfile(create("heap.pb.gz"))
	pprof.StartCPUProfile(create("cpu.pb.gz"))
	compute(100_000_000)
	pprof.Do(context.Background(), pprof.Labels("stage", "pay"), func(context.Context) { compute(200_000_000) })
	pprof.StopCPUProfile()
}
