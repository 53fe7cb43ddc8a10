// Has the bug that its argument names. It is also built as a library, for ../go_host.c.
package main

// #include "bugs.h"
import "C"

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"syscall"
	"time"
	"unsafe"
)

type account struct{ id, balance int }

type code int

var (
	nobody *account
	zero   int
	sink   int
	few    = []int{1, 2, 3}
	kept   []byte
)

func inlinedLoad(a *account) int { return a.balance }

//go:noinline
func nilRead() { sink = inlinedLoad(nobody) }

//go:noinline
func nilCall(f func()) { f(); sink++ }

//go:noinline
func wildRead() { sink = *(*int)(unsafe.Pointer(uintptr(0x7000000 + zero))) }

//go:noinline
func divide() { sink = 7 / zero }

//go:noinline
func index() { sink = few[zero+5] }

//go:noinline
func raise(value any) { panic(value) }

//go:noinline
func generic[T any](value T) { panic(value) }

//go:noinline
func recurse(n int) int { return recurse(n+1) + 1 }

//go:noinline
func unlock() { new(sync.Mutex).Unlock() }

//go:noinline
func hoard() { kept = make([]byte, 1<<47+zero) }

//go:noinline
func scribble(m map[int]int) {
	for i := 0; ; i++ {
		m[i&1023] = i
	}
}

//go:noinline
func survive() {
	defer func() { recover() }()
	nilRead()
}

//go:noinline
func panicAgain() {
	defer func() { recover(); raise("while cleaning up") }()
	nilRead()
}

//go:noinline
func passOn() {
	defer func() { panic(recover()) }()
	nilRead()
}

//go:noinline
func spin() {
	for {
		sink++
	}
}

//go:noinline
func readInput() { syscall.Read(0, make([]byte, 1)) }

var innermost = nilRead

//export CalledBack
func CalledBack(depth C.int) {
	if depth > 0 {
		C.c_calls_back(depth - 1)
	} else {
		innermost()
	}
}

//go:noinline
func run(bug string) {
	switch bug {
	case "nil":
		nilRead()
	case "nil_call":
		nilCall(nil)
	case "wild":
		wildRead()
	case "c_null":
		C.c_null()
	case "c_bad_call":
		C.c_bad_call()
	case "c_abort":
		C.c_abort()
	case "callback":
		C.c_calls_back(1)
	case "callback_c_null":
		innermost = func() { C.c_null() }
		C.c_calls_back(1)
	case "c_thread":
		C.c_starts_thread()
	case "divide":
		divide()
	case "index":
		index()
	case "string":
		raise("bad order")
	case "error":
		raise(fmt.Errorf("saving: %w", errors.New("disk full")))
	case "number":
		raise(code(42))
	case "struct":
		raise(account{1, 2})
	case "generic":
		generic("of any type")
	case "recovered":
		survive()
		raise("later")
	case "again":
		panicAgain()
	case "pass_on":
		passOn()
	case "overflow":
		debug.SetMaxStack(1 << 20)
		recurse(0)
	case "unlock":
		unlock()
	case "memory":
		hoard()
	case "map":
		m := map[int]int{}
		go scribble(m)
		scribble(m)
	case "healthy":
		go spin()
		go func() {
			for {
				runtime.GC()
				time.Now()
			}
		}()
		innermost = func() { fmt.Println("ready"); readInput() }
		C.c_calls_back(1)
	}
}

//export Run
func Run(bug *C.char) { run(C.GoString(bug)) }

func main() {
	done := make(chan bool)
	go func() { run(os.Args[1]); done <- true }()
	<-done
}
