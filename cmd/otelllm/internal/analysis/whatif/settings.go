package whatif

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/batching"
)

// Settings are what a prediction is made for.
type Settings struct {
	// Blocks is 0 if the size of the KV cache is not known. Load is a factor on the arrival rate.
	StepTokens, Sequences, Blocks, Load, Replicas float64
	// RoundRobin deals the requests out in turn. Otherwise each replica serves those that it did.
	RoundRobin bool
}

func (s Settings) limits() batching.Limits {
	return batching.Limits{StepTokens: int(s.StepTokens), Sequences: int(s.Sequences), Blocks: int(s.Blocks)}
}

// A Setting names one of the [Settings].
type Setting string

// The settings.
const (
	StepTokens Setting = "max_num_batched_tokens"
	Sequences  Setting = "max_num_seqs"
	Blocks     Setting = "num_blocks"
	Load       Setting = "load"
	Replicas   Setting = "replicas"
)

// AllSettings returns every setting.
func AllSettings() []Setting { return []Setting{StepTokens, Sequences, Blocks, Load, Replicas} }

// Named returns the setting of a name, in either case, which may be that of vLLM's flag.
func Named(name string) (Setting, bool) {
	setting := Setting(strings.ToLower(strings.ReplaceAll(strings.Trim(name, "- "), "-", "_")))
	if setting == "num_gpu_blocks_override" {
		setting = Blocks
	}
	return setting, slices.Contains(AllSettings(), setting)
}

// Get returns the value of one setting.
func (s Settings) Get(setting Setting) float64 { return *s.field(setting) }

// With returns the settings with one changed. Any number of replicas is routed to in turn.
func (s Settings) With(setting Setting, value float64) Settings {
	*s.field(setting), s.RoundRobin = value, s.RoundRobin || setting == Replicas
	return s
}

func (s *Settings) field(setting Setting) *float64 {
	return map[Setting]*float64{StepTokens: &s.StepTokens, Sequences: &s.Sequences, Blocks: &s.Blocks, Load: &s.Load, Replicas: &s.Replicas}[setting]
}

// Changes are new values for some settings.
type Changes map[Setting]float64

const leastLoad, mostLoad = 0.001, 1000

// ParseChanges reads texts of the form NAME=VALUE. One may also be written as a flag
// of vLLM is, as in "--max-num-seqs 128", and a load as 1.5x.
func ParseChanges(texts []string) (Changes, error) {
	changes := Changes{}
	for _, text := range texts {
		name, number, ok := strings.Cut(text, "=")
		if !ok {
			name, number, ok = strings.Cut(strings.TrimSpace(text), " ")
		}
		if !ok {
			return nil, fmt.Errorf("%q is not NAME=VALUE, such as load=1.5", text)
		}
		setting, ok := Named(name)
		if !ok {
			return nil, fmt.Errorf("unknown setting %q; the settings are %s, %s, %s, %s and %s", name, StepTokens, Sequences, Blocks, Load, Replicas)
		}
		value, err := setting.parse(strings.TrimSpace(number))
		if err != nil {
			return nil, err
		}
		earlier, repeated := changes[setting]
		if repeated && earlier != value {
			return nil, fmt.Errorf("%s is set twice, to %v and %v", setting, earlier, value)
		}
		changes[setting] = value
	}
	return changes, nil
}

func (s Setting) parse(text string) (float64, error) {
	if s == Load {
		value, err := strconv.ParseFloat(strings.TrimRight(text, "xX×"), 64)
		if err != nil || !(value >= leastLoad && value <= mostLoad) {
			return 0, fmt.Errorf("load is %q, but must be a factor from %v to %v, such as 1.5", text, leastLoad, mostLoad)
		}
		return value, nil
	}
	switch value, err := strconv.ParseFloat(text, 64); {
	case err != nil || value != math.Trunc(value) || value > math.MaxInt32:
		return 0, fmt.Errorf("%s is %q, but must be a whole number in plain digits, from 1 to %d", s, text, math.MaxInt32)
	case value < 1:
		return 0, fmt.Errorf("with %s=%s no request could run; it must be at least 1", s, text)
	default:
		return value, nil
	}
}

// Apply returns the settings with the changes made.
func (c Changes) Apply(s Settings) Settings {
	for setting, value := range c {
		s = s.With(setting, value)
	}
	return s
}
