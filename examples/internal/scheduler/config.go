package scheduler

import (
	"flag"
	"fmt"
	"strconv"
	"time"

	"github.com/otelllm/otelllm-go/otelllm"
)

// Config sizes a scheduler.
type Config struct {
	Model          Model
	MaxSequences   int // running at once
	MaxBatchTokens int // computed in one step
	MaxWaiting     int
	CacheTokens    int
	BlockTokens    int
}

// DefaultConfig has a cache small enough for the built-in workload to overflow.
func DefaultConfig() Config {
	return Config{Model: Large, MaxSequences: 256, MaxBatchTokens: 4096, MaxWaiting: 4096, CacheTokens: 16384, BlockTokens: 16}
}

// AddFlags lets a command's user set the sizes that matter most.
func (c *Config) AddFlags(flags *flag.FlagSet) {
	flags.IntVar(&c.CacheTokens, "cache-tokens", c.CacheTokens, "the size of the KV cache, which is also the longest request")
	flags.IntVar(&c.MaxBatchTokens, "batch-tokens", c.MaxBatchTokens, "the most tokens computed in one step")
}

// Validate checks the sizes that a user may have set.
func (c Config) Validate() error {
	if c.MaxBatchTokens < 1 || c.CacheTokens < c.BlockTokens {
		return fmt.Errorf("a step must hold a token, and the KV cache a block of %d", c.BlockTokens)
	}
	return nil
}

// EngineInfo describes to otelllm an engine of this configuration.
func (c Config) EngineInfo() otelllm.EngineInfo {
	return otelllm.EngineInfo{
		Model:         c.Model.Name,
		MaxModelLen:   c.maxLength(),
		MaxSequences:  c.MaxSequences,
		MaxStepTokens: c.MaxBatchTokens,
		KVBlocks:      c.blocks(),
		BlockSize:     c.BlockTokens,
		CacheConfig: map[string]string{
			"block_size":            strconv.Itoa(c.BlockTokens),
			"num_gpu_blocks":        strconv.Itoa(c.blocks()),
			"enable_prefix_caching": "True",
		},
	}
}

func (c Config) blocks() int    { return c.CacheTokens / c.BlockTokens }
func (c Config) maxLength() int { return c.blocks() * c.BlockTokens }

// A Model stands in for a neural network. It computes nothing: it only says how
// long a forward pass would take.
type Model struct {
	Name            string
	PerStep         time.Duration // to read the weights
	PerToken        time.Duration // for each token computed
	PerContextToken time.Duration // to read each token's keys and values
}

// The figures are invented, at about the scale of such models on one GPU.
var (
	Small = Model{Name: "simulated-1b", PerStep: 4 * time.Millisecond, PerToken: 8 * time.Microsecond, PerContextToken: 10}
	Large = Model{Name: "simulated-8b", PerStep: 15 * time.Millisecond, PerToken: 40 * time.Microsecond, PerContextToken: 60}
)

func (m Model) forwardTime(batch []work) time.Duration {
	total := m.PerStep
	for _, w := range batch {
		total += time.Duration(w.tokens)*m.PerToken + time.Duration(w.seq.computed)*m.PerContextToken
	}
	return total
}
