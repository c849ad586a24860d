package semconv

// A Vocabulary is a family of metric names that is served, or not, as a whole.
type Vocabulary string

// The vocabularies.
const (
	// VLLM is vLLM's names, labels and buckets, for what already reads them.
	VLLM Vocabulary = "vllm"
	// GenAI is the model server metrics of OpenTelemetry's GenAI conventions.
	GenAI Vocabulary = "gen_ai"
	// Otelllm is what those two lack.
	Otelllm Vocabulary = "otelllm"
	// Health is about the telemetry itself. It is always served.
	Health Vocabulary = "otelllm_sdk"
)

// The labels that say which engine a series is about.
const (
	LabelModel  = "model_name"
	LabelEngine = "engine"
)

// Overflow is the label value that stands for all those past a limit.
const Overflow = "_other"

// TokenBuckets returns the series 1, 2, 5, 10, 20, 50 … up to maxModelLen, or
// up to a million if that is not known.
func TokenBuckets(maxModelLen int) []float64 {
	if maxModelLen <= 0 {
		maxModelLen = 1_000_000
	}
	var bounds []float64
	for decade := 1.0; ; decade *= 10 {
		for _, step := range []float64{1, 2, 5} {
			if step*decade > float64(maxModelLen) {
				return bounds
			}
			bounds = append(bounds, step*decade)
		}
	}
}
