// Kind: lost update
// Goroutines append their results to one slice.
package main

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"time"
)

var twin string

type tally struct {
	lock   sync.Mutex
	counts []int
}

func (t *tally) add(count int) {
	if twin == "corrected" {
		t.lock.Lock()
		defer t.lock.Unlock()
	}
	t.counts = append(t.counts, count) // FAULT
}

func fetch(page int) string {
	time.Sleep(time.Duration(page) * 200 * time.Microsecond)
	return strings.Repeat("word ", 10+page)
}

func main() {
	results := &tally{counts: make([]int, 0, 8)}
	var group sync.WaitGroup
	for page := 0; page < 3; page++ {
		group.Add(1)
		go func(page int) {
			defer group.Done()
			results.add(len(strings.Fields(fetch(page))))
		}(page)
	}
	group.Wait()
	if len(results.counts) != 3 {
		fmt.Println("pages counted:", results.counts)
		os.Exit(1)
	}
}
