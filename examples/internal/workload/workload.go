// Package workload describes the traffic that drives the example engine: when
// each request arrives and how many tokens go in and come out. A workload is
// either built in or read from a file in the format of Azure's, Mooncake's or
// Bailian's public traces.
package workload

import (
	"iter"
	"time"
)

// A Request is one row of a workload.
type Request struct {
	Arrival      time.Duration // since the workload's first request
	PromptTokens int
	OutputTokens int

	// Prefix names the prompt's leading blocks. Prompts whose ids begin alike
	// begin with the same tokens. What it does not cover is shared with none.
	Prefix []int64
	// BlockTokens is the length of prompt that one id of Prefix covers.
	BlockTokens int
}

// Loop yields the first n requests of a workload that starts again whenever it
// ends, numbered from 0. The requests must be in order of arrival.
func Loop(requests []Request, n int) iter.Seq2[int, Request] {
	return func(yield func(int, Request) bool) {
		if len(requests) == 0 {
			return
		}
		// The pause keeps time moving even if all the requests arrive at once.
		period := requests[len(requests)-1].Arrival + time.Second
		for i := range n {
			request := requests[i%len(requests)]
			request.Arrival += time.Duration(i/len(requests)) * period
			if !yield(i, request) {
				return
			}
		}
	}
}
