package workload

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"
)

const mooncakeFields = "timestamp, input_length and output_length"

func parseMooncake(line []byte) (request Request, ok bool, err error) {
	// json.Number also takes the quoted numbers and the 12.0 that other tools write.
	var row struct {
		Milliseconds json.Number   `json:"timestamp"`
		Input        json.Number   `json:"input_length"`
		Output       json.Number   `json:"output_length"`
		HashIDs      []json.Number `json:"hash_ids"`

		ResourceSpans json.RawMessage `json:"resourceSpans"`
		Type          json.RawMessage `json:"type"`
	}
	if err := json.Unmarshal(line, &row); err != nil {
		return request, false, fmt.Errorf("want a JSON object with numbers for %s: %w", mooncakeFields, err)
	}
	switch {
	case row.ResourceSpans != nil:
		return request, false, errors.New("this is a trace file, not a workload")
	case string(row.Type) == `"engine"`:
		return request, false, errors.New("this is a recording of engine events, not a workload")
	case row.Milliseconds == "" || row.Input == "" || row.Output == "":
		return request, false, fmt.Errorf("a request needs numbers for %s", mooncakeFields)
	}

	ms, err := row.Milliseconds.Float64()
	if err != nil || math.Abs(ms) > float64(maxSpan.Milliseconds()) {
		return request, false, fmt.Errorf("timestamp is %.40s; want milliseconds, within a century of 0", row.Milliseconds)
	}
	request.Arrival = time.Duration(math.Round(ms * float64(time.Millisecond)))
	if request.PromptTokens, err = tokenCount("input_length", row.Input.String()); err != nil {
		return request, false, err
	}
	if request.OutputTokens, err = tokenCount("output_length", row.Output.String()); err != nil {
		return request, false, err
	}
	for _, text := range row.HashIDs {
		id, err := blockID(text)
		if err != nil {
			return request, false, err
		}
		request.Prefix = append(request.Prefix, id)
	}
	return request, true, nil
}

func blockID(text json.Number) (int64, error) {
	if id, err := text.Int64(); err == nil {
		return id, nil
	}
	if id, err := text.Float64(); err == nil && id == math.Trunc(id) && math.Abs(id) < 1<<53 {
		return int64(id), nil
	}
	return 0, fmt.Errorf("hash_ids holds %.40q; want whole numbers of 64 bits", text)
}
