// Has no cgo, and keeps the runtime switching stacks: for the vDSO, signals, growth and scheduling.
package main

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/pprof"
	"time"
)

func deep(n int) int {
	var filler [20]int
	filler[n%20] = n
	if n == 0 {
		return 0
	}
	return deep(n-1) + filler[3]
}

func main() {
	pprof.StartCPUProfile(io.Discard)
	go func() {
		for {
			time.Now()
		}
	}()
	go func() {
		for {
			result := make(chan int)
			go func() { result <- deep(300) }()
			<-result
			runtime.GC()
		}
	}()
	fmt.Println("ready")
	os.Stdin.Read(make([]byte, 1))
}
