// Ways for a program without cgo to end with status 2.
package main

import "os"

var nowhere *int

func main() {
	switch os.Args[1] {
	case "panic":
		panic("bad order")
	case "stuck":
		select {}
	case "recover":
		defer func() {
			recover()
			os.Exit(2)
		}()
	}
	*nowhere = 1
}
