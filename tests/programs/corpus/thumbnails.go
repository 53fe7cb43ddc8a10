// An image service over a C library, with the bugs of one.
package main

/*
#include <stdlib.h>
#include <string.h>

struct image { int width, height; char *title; };
static struct image *volatile current;
static char *volatile profile;

int resize(int scale) { return current->width * scale; }
int crop(int margin) { return current->height - margin; }
int rotate(int degrees) { if (degrees % 90) abort(); return degrees; }
char *color_profile(void) { return profile; }
*/
import "C"

import (
	"fmt"
	"os"
	"sort"
	"strings"
	"sync"
)

type album struct {
	owner  *user
	photos []int
	tags   map[string]int
}

type user struct{ quota, used int }

var current album

func resize(request string) int  { return int(C.resize(C.int(len(request)))) }
func crop(request string) int    { return int(C.crop(C.int(len(request)))) }
func rotate(request string) int  { return int(C.rotate(C.int(len(request)))) }
func profile(request string) int { return int(C.strlen(C.color_profile())) }
func quota(request string) int   { return current.owner.quota - len(request) }
func usage(request string) int   { return current.owner.used + len(request) }
func photo(request string) int   { return current.photos[len(request)] }
func average(request string) int { return len(request) / len(current.photos) }
func caption(request string) int { return len(strings.Repeat(" ", -len(request))) }

func tag(request string) int {
	current.tags[request]++
	return len(current.tags)
}

func convert(request string) int {
	panic(fmt.Sprintf("unknown format %q", request))
}

func finish(request string) int {
	var uploads sync.WaitGroup
	uploads.Done()
	return len(request)
}

func isOlder(i, j int) bool { return current.photos[i] < current.photos[j] }

func arrange(request string) int {
	sort.Slice([]byte(request), isOlder)
	return 0
}

var routes = map[string]func(string) int{
	"resize": resize, "crop": crop, "rotate": rotate, "profile": profile, "quota": quota,
	"usage": usage, "photo": photo, "average": average, "caption": caption, "tag": tag,
	"convert": convert, "finish": finish, "arrange": arrange,
}

func serve(results chan int) {
	results <- routes[os.Args[1]](os.Args[2])
}

func main() {
	results := make(chan int)
	go serve(results)
	fmt.Println(<-results)
}
