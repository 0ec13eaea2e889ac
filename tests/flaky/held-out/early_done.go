// Kind: order violation
// A worker reports that it is done, and then stores its result.
package main

import (
	"crypto/sha256"
	"sync"
)

var twin string

type job struct {
	input  []byte
	digest byte
	hashed bool
}

func (j *job) run(group *sync.WaitGroup) {
	j.digest = sha256.Sum256(j.input)[0]
	if twin == "corrected" {
		defer group.Done()
	} else {
		group.Done() // FAULT
	}
	j.hashed = true // FAULT
}

func main() {
	var group sync.WaitGroup
	work := &job{input: []byte("some input")}
	group.Add(1)
	go work.run(&group)
	group.Wait()
	if !work.hashed { // FAULT
		panic("the job has no result")
	}
}
