// Package workload describes the traffic that drives the example engine: when
// each request arrives and how many tokens go in and come out. A workload is
// either built in or read from a file in the format of Azure's, Mooncake's or
// Bailian's public traces.
package workload

import (
	"errors"
	"flag"
	"iter"
	"log"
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

// A Choice is the workload that a command's user asks for.
type Choice struct {
	File  string
	seed  uint64
	speed float64
}

// AddFlags lets the user choose.
func (c *Choice) AddFlags(flags *flag.FlagSet) {
	flags.StringVar(&c.File, "workload", "", "a `file` in Azure's, Mooncake's or Bailian's format (default: the built-in workload)")
	flags.Uint64Var(&c.seed, "seed", 1, "the seed of the built-in workload")
	flags.Float64Var(&c.speed, "speed", 1, "how many times faster than recorded the requests arrive")
}

// Requests returns the workload, at the chosen speed.
func (c *Choice) Requests() (requests []Request, err error) {
	switch {
	case !(c.speed > 0):
		err = errors.New("-speed must be above 0")
	case c.File == "":
		requests = Builtin(c.seed)
	default:
		requests, err = Read(c.File, func(err error) { log.Print("warning: ", err) })
	}
	for i := range requests {
		requests[i].Arrival = time.Duration(float64(requests[i].Arrival) / c.speed)
	}
	return requests, err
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
