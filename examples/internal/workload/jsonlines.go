package workload

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"
)

const jsonFields = "timestamp, input_length and output_length"

// A dialect gives the units of a file of JSON lines. The public traces use the
// same field names with different ones.
type dialect struct {
	name        string
	timeUnit    time.Duration
	blockTokens int
}

var (
	mooncakeUnits = dialect{name: "Mooncake", timeUnit: time.Millisecond, blockTokens: 512}
	bailianUnits  = dialect{name: "Bailian", timeUnit: time.Second, blockTokens: 16}
)

// jsonFormat knows Bailian's rows by the fields that chain them into conversations.
func jsonFormat(firstLine []byte) format {
	var row struct {
		Chat   json.RawMessage `json:"chat_id"`
		Parent json.RawMessage `json:"parent_chat_id"`
	}
	if json.Unmarshal(firstLine, &row) == nil && row.Chat != nil && row.Parent != nil {
		return bailianUnits.parse
	}
	return mooncakeUnits.parse
}

func (d dialect) parse(line []byte) (request Request, ok bool, err error) {
	// json.Number also takes the quoted numbers and the 12.0 that other tools write.
	var row struct {
		Time    json.Number   `json:"timestamp"`
		Input   json.Number   `json:"input_length"`
		Output  json.Number   `json:"output_length"`
		HashIDs []json.Number `json:"hash_ids"`

		ResourceSpans json.RawMessage `json:"resourceSpans"`
		Type          json.RawMessage `json:"type"`
	}
	if err := json.Unmarshal(line, &row); err != nil {
		return request, false, fmt.Errorf("want a JSON object with numbers for %s: %w", jsonFields, err)
	}
	switch {
	case row.ResourceSpans != nil:
		return request, false, errors.New("this is a trace file, not a workload")
	case string(row.Type) == `"engine"`:
		return request, false, errors.New("this is a recording of engine events, not a workload")
	case row.Time == "" || row.Input == "" || row.Output == "":
		return request, false, fmt.Errorf("a request needs numbers for %s", jsonFields)
	}

	units, err := row.Time.Float64()
	if err != nil || math.Abs(units) > float64(maxSpan/d.timeUnit) {
		return request, false, fmt.Errorf("timestamp is %.40s; want units of %v, within a century of 0", row.Time, d.timeUnit)
	}
	request.Arrival = time.Duration(math.Round(units * float64(d.timeUnit)))
	request.PromptTokens, err = tokenCount("input_length", row.Input.String())
	if err != nil {
		return request, false, err
	}
	request.OutputTokens, err = tokenCount("output_length", row.Output.String())
	if err != nil {
		return request, false, err
	}
	// The spare id is for files that round differently.
	if len(row.HashIDs) > (request.PromptTokens+d.blockTokens-1)/d.blockTokens+1 {
		return request, false, fmt.Errorf("%d hash_ids are too many for %d tokens: %s's format has one for each %d, and times in units of %v "+
			"(Bailian's is known by its fields chat_id and parent_chat_id)", len(row.HashIDs), request.PromptTokens, d.name, d.blockTokens, d.timeUnit)
	}
	request.BlockTokens = d.blockTokens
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
