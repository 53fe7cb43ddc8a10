// A Go library for collector.c. Each recovery takes a SIGSEGV on a goroutine's stack.
package main

import "C"

var nowhere *int

func fault() (recovered C.int) {
	defer func() {
		if recover() != nil {
			recovered = 1
		}
	}()
	return C.int(*nowhere)
}

//export RecoverOften
func RecoverOften() (count C.int) {
	for i := 0; i < 20; i++ {
		count += fault()
	}
	return count
}

func main() {}
