package scheduler

import (
	"context"
	"encoding/binary"
	"hash/fnv"
	"iter"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/otelllm/otelllm-go/examples/internal/workload"
	"github.com/otelllm/otelllm-go/otelllm"
)

// A Clock is a virtual clock, which only [Scheduler.Play] moves.
type Clock struct {
	Origin  time.Time
	elapsed atomic.Int64 // atomic because otelllm reads the clock from any goroutine
}

// Now is for [otelllm.WithClock].
func (c *Clock) Now() time.Time { return c.Origin.Add(c.Elapsed()) }

// Elapsed is the time since Origin.
func (c *Clock) Elapsed() time.Duration { return time.Duration(c.elapsed.Load()) }

func (c *Clock) moveTo(t time.Duration) { c.elapsed.Store(int64(max(t, c.Elapsed()))) }

// Play runs a workload to its end, or until ctx ends, on a virtual clock and with
// no waiting. Request i gets the id "r" followed by i.
//
// Each sequence ends its request at its last token. onArrival, unless nil, sees
// the sequence before it is submitted, and may change that.
func (s *Scheduler) Play(ctx context.Context, clock *Clock, requests iter.Seq2[int, workload.Request], onArrival func(int, *Sequence)) {
	next, stop := iter.Pull2(requests)
	defer stop()
	i, request, more := next()

	// As on a server, requests arrive while a step runs.
	sleep := func(d time.Duration) {
		until := clock.Elapsed() + d
		for ; more && request.Arrival <= until; i, request, more = next() {
			clock.moveTo(request.Arrival)
			seq := s.arrive(ctx, i, request)
			if onArrival != nil {
				onArrival(i, seq)
			}
			_ = s.Submit(seq) // a refusal is on the request's record
		}
		clock.moveTo(until)
	}

	for ctx.Err() == nil {
		switch {
		case s.collect():
			s.step(sleep)
		case more:
			sleep(request.Arrival - clock.Elapsed())
		default:
			return
		}
	}
}

func (s *Scheduler) arrive(ctx context.Context, i int, request workload.Request) *Sequence {
	seq := &Sequence{
		PromptTokens: max(request.PromptTokens, 1),
		BlockHashes:  blockHashes(request, s.config.BlockTokens),
		OutputTokens: max(request.OutputTokens, 1),
		Ending:       otelllm.Stop,
	}
	_, seq.Request = s.engine.StartRequest(ctx, otelllm.RequestInfo{ID: "r" + strconv.Itoa(i), PromptTokens: seq.PromptTokens, Fingerprint: fingerprint(request)})
	seq.OnToken = func(number int) {
		if number == seq.OutputTokens {
			seq.Request.End()
		}
	}
	return seq
}

// fingerprint takes the prefix ids as pieces, since a workload has no tokens to cut.
func fingerprint(request workload.Request) (pieces otelllm.Fingerprint) {
	for i, id := range request.Prefix {
		if tokens := min(request.BlockTokens, request.PromptTokens-i*request.BlockTokens); tokens > 0 {
			pieces = append(pieces, otelllm.Piece{Hash: uint64(id), Tokens: tokens})
		}
	}
	return pieces
}

// blockHashes covers the part of a prompt that its prefix ids describe.
func blockHashes(request workload.Request, blockTokens int) []uint64 {
	known := min(request.PromptTokens, len(request.Prefix)*request.BlockTokens)
	hashes := make([]uint64, known/blockTokens)
	hash := fnv.New64a()
	var id [8]byte
	for i := range hashes {
		lastToken := (i+1)*blockTokens - 1
		binary.LittleEndian.PutUint64(id[:], uint64(request.Prefix[lastToken/request.BlockTokens]))
		hash.Write(id[:])
		hashes[i] = hash.Sum64()
	}
	return hashes
}
