package workload

import (
	"cmp"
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

func (d dialect) parse(line []byte) (request Request, err error) {
	// json.Number also takes the quoted numbers and the 12.0 that other tools write.
	var row struct {
		Time    json.Number   `json:"timestamp"`
		Input   json.Number   `json:"input_length"`
		Output  json.Number   `json:"output_length"`
		HashIDs []json.Number `json:"hash_ids"`

		ResourceSpans, Type json.RawMessage
	}
	err = json.Unmarshal(line, &row)
	units, timeErr := row.Time.Float64()
	prompt, promptErr := tokenCount("input_length", row.Input.String())
	output, outputErr := tokenCount("output_length", row.Output.String())
	switch {
	case err != nil:
		return request, fmt.Errorf("want a JSON object with numbers for %s: %w", jsonFields, err)
	case row.ResourceSpans != nil:
		return request, errors.New("this is a trace file, not a workload")
	case string(row.Type) == `"engine"`:
		return request, errors.New("this is a recording of engine events, not a workload")
	case row.Time == "" || row.Input == "" || row.Output == "":
		return request, fmt.Errorf("a request needs numbers for %s", jsonFields)
	case timeErr != nil || math.Abs(units) > float64(maxSpan/d.timeUnit):
		return request, fmt.Errorf("timestamp is %.40s; want units of %v, within a century of 0", row.Time, d.timeUnit)
	case promptErr != nil || outputErr != nil:
		return request, cmp.Or(promptErr, outputErr)
	case len(row.HashIDs) > (prompt+d.blockTokens-1)/d.blockTokens+1: // The spare id is for files that round differently.
		return request, fmt.Errorf("%d hash_ids are too many for %d tokens: %s's format has one for each %d, and times in units of %v "+
			"(Bailian's is known by its fields chat_id and parent_chat_id)", len(row.HashIDs), prompt, d.name, d.blockTokens, d.timeUnit)
	}
	request = Request{Arrival: time.Duration(math.Round(units * float64(d.timeUnit))), PromptTokens: prompt, OutputTokens: output, BlockTokens: d.blockTokens}
	for _, text := range row.HashIDs {
		id, idErr := blockID(text)
		request.Prefix, err = append(request.Prefix, id), cmp.Or(err, idErr)
	}
	return request, err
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
