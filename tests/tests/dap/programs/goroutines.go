// The main goroutine outgrows its stack, and waits while others run.
package main

import (
	"fmt"
	"time"
)

func depth(n int) int { // @depth
	var pad [2000]int // @pad
	pad[n%2000] = n
	if n == 0 {
		return 0
	}
	return depth(n-1) + pad[n%2000]
}

//go:noinline
func idle(n int) {
	time.Sleep(time.Duration(n)) // @named
}

func main() {
	results := make(chan int)
	go idle(1)  // @go_named
	go func() { // @go_closure
		results <- depth(2) // @closure
	}()
	total := depth(100)                // @grow
	time.Sleep(time.Millisecond)       // @sleep
	total += <-results                 // @receive
	panic(fmt.Sprint("total ", total)) // @panic
}
