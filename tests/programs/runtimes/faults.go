// Recovers from nil dereferences on many threads. Given an argument, it then crashes in C.
package main

// int *volatile nowhere;
// void c_bug(void) { *nowhere = 1; }
import "C"

import (
	"fmt"
	"os"
	"runtime"
)

func dereference(pointer *int, recovered chan bool) {
	runtime.LockOSThread()
	defer func() { recovered <- recover() != nil }()
	*pointer = 1
}

func main() {
	recovered := make(chan bool)
	count := 0
	for i := 0; i < 20; i++ {
		go dereference(nil, recovered)
		if <-recovered {
			count++
		}
	}
	fmt.Println("recovered", count)
	if len(os.Args) > 1 {
		C.c_bug()
	}
}
