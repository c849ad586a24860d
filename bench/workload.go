package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"time"
)

const (
	promptTokens = 512
	outputTokens = 256
	maxModelLen  = 8192
	blockSize    = 16
	model        = "bench"
)

// A contender records the same scheduler steps as the others, in its own way.
type contender interface {
	// step records one step, in which every request of the batch puts out a token.
	step()
	// flush waits for background work.
	flush()
	close()
}

// A load is one row of the benchmark.
type load struct {
	size int
	// reversed gives a step's outputs in the opposite order to that in which its
	// members were scheduled. Engines that sort a batch keep no order either.
	reversed bool
	// decodeRest has otelllm name only the members that do more than decode.
	decodeRest bool
}

func (l load) String() string {
	if l.reversed {
		return fmt.Sprintf("batch %d, reversed", l.size)
	}
	if l.decodeRest {
		return fmt.Sprintf("batch %d, DecodeRest", l.size)
	}
	return fmt.Sprintf("batch %d", l.size)
}

// A batch is always full: a finished request is replaced at once, and the
// finishes are spread evenly.
type batch struct {
	members     []member
	outputOrder []int // indices of members
	ids         []string
	arrivals    int

	// The clock is the real one, so that reading it is paid for, plus the time
	// that the model would have taken, so that samples fall in likely buckets.
	modelTime atomic.Int64
	jitter    *rand.Rand
}

// A member has just arrived if it has generated nothing.
type member struct {
	generated, length int
}

func newBatch(l load) *batch {
	b := &batch{ids: make([]string, 4096), jitter: rand.New(rand.NewPCG(1, 2))}
	// The first requests are cut short, which spreads the later finishes.
	for i := range l.size {
		b.members = append(b.members, member{length: 1 + i*outputTokens/l.size})
		b.outputOrder = append(b.outputOrder, i)
	}
	if l.reversed {
		slices.Reverse(b.outputOrder)
	}
	for i := range b.ids {
		b.ids[i] = "cmpl-" + strconv.FormatUint(b.jitter.Uint64(), 16)
	}
	return b
}

// finishes counts a member's output, and reports whether that was its last.
func (m *member) finishes() bool {
	m.generated++
	if m.generated < m.length {
		return false
	}
	*m = member{length: outputTokens}
	return true
}

func (b *batch) nextID() string {
	b.arrivals++
	return b.ids[b.arrivals%len(b.ids)]
}

func (b *batch) now() time.Time { return time.Now().Add(time.Duration(b.modelTime.Load())) }

func (b *batch) runModel() {
	b.modelTime.Add(int64(15*time.Millisecond) + b.jitter.Int64N(int64(15*time.Millisecond)))
}
