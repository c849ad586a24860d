package events

import (
	"cmp"
	"strconv"

	"github.com/cespare/xxhash/v2"
	"github.com/tidwall/gjson"

	"github.com/otelllm/otelllm-go/otelllm"
)

// maxPieces is how many pieces the SDK looks at.
const maxPieces = 1 << 14

// A Fingerprint is the JSON text of a list of [hash, tokens]. Any value is taken, so that a
// wrong one costs its line nothing.
type Fingerprint string

// UnmarshalJSON implements [json.Unmarshaler].
func (f *Fingerprint) UnmarshalJSON(value []byte) error {
	if string(value) != "null" {
		*f = Fingerprint(value)
	}
	return nil
}

// MarshalJSON implements [json.Marshaler].
func (f Fingerprint) MarshalJSON() ([]byte, error) { return []byte(cmp.Or(f, "null")), nil }

// Pieces gives what is no piece a size of 0, for which the SDK drops the fingerprint.
func (f Fingerprint) Pieces() otelllm.Fingerprint {
	if f == "" {
		return nil
	}
	var pieces otelllm.Fingerprint
	for _, item := range gjson.Parse(string(f)).ForEach {
		var piece otelllm.Piece
		if fields := item.Array(); len(fields) >= 2 && fields[1].Num <= maxCount {
			piece = otelllm.Piece{Hash: parseHash(fields[0].String()), Tokens: int(fields[1].Num), Shared: len(fields) > 2 && fields[2].Str == "shared"}
		}
		if pieces = append(pieces, piece); piece.Tokens <= 0 || len(pieces) == maxPieces {
			break
		}
	}
	return pieces
}

// parseHash takes up to 16 hexadecimal digits as they are, and hashes any other text.
func parseHash(text string) uint64 {
	if hash, err := strconv.ParseUint(text, 16, 64); err == nil {
		return hash
	}
	return xxhash.Sum64String(text)
}
