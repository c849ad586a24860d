package otelllm

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"

	"github.com/otelllm/otelllm-go/otelllm/internal/prefix"
)

// A Fingerprint is a prompt cut into pieces, from which a miss in the prefix cache gets its
// reason. A piece ends where its content says, so an insertion changes only its own piece.
//
// The hashes and the cuts depend on a random key that never leaves the process.
type Fingerprint []Piece

// A Piece is a stretch of a prompt, as a hash and a size.
type Piece = prefix.Piece

// Media is an image or the like, which Tokens placeholders stand for from the token Start on.
type Media struct {
	Start, Tokens int
	// ID differs if the content does, as a hash of it would.
	ID string
}

// FingerprintTokens returns the fingerprint of a prompt. Prompts share no piece unless they
// have the same cache salt and, as [RequestInfo] gives it, the same adapter.
func FingerprintTokens[T ~int | ~int32 | ~int64 | ~uint32](tokens []T, salt string, media ...Media) Fingerprint {
	const width = 4
	data := make([]byte, 0, width*len(tokens))
	for _, token := range tokens {
		data = binary.LittleEndian.AppendUint32(data, uint32(token))
	}
	for _, m := range media {
		id := sha256.Sum256([]byte(m.ID))
		first, stride := binary.LittleEndian.Uint32(id[:]), binary.LittleEndian.Uint32(id[width:])
		for i := max(m.Start, 0); i < min(m.Start+m.Tokens, len(tokens)); i++ {
			binary.LittleEndian.PutUint32(data[width*i:], first+stride*uint32(i-m.Start))
		}
	}
	return Fingerprint(nil).appendPieces(data, width, "", salt)
}

// AppendText adds a part of a prompt whose tokens are not known, such as "the system message".
// Its bytes are scaled to the prompt's tokens, and a miss is marked as estimated.
func (f Fingerprint) AppendText(part, salt string, text []byte) Fingerprint {
	return f.appendPieces(text, 1, cmp.Or(part, "the prompt"), salt)
}

// appendPieces cuts data between units of the given width, and gives the sizes in those.
func (f Fingerprint) appendPieces(data []byte, width int, part, salt string) Fingerprint {
	// A keyed prefix makes a sound MAC, since a hash that is cut to 64 bits cannot be extended.
	key, hash, sum := sha256.Sum256([]byte(secret+salt)), sha256.New(), make([]byte, 0, sha256.Size)
	for len(data) > 0 && len(f) < prefix.MaxPieces {
		n := cut(data, width)
		hash.Reset()
		hash.Write(key[:])
		hash.Write(data[:n])
		f, data = append(f, Piece{Hash: binary.LittleEndian.Uint64(hash.Sum(sum)), Tokens: n / width, Part: part}), data[n:]
	}
	return f
}

// A token takes 4 bytes, and about as many of text. So a piece has 32 to 1,024 tokens, and 128 on average.
const leastPieceBytes, meanPieceBytes, mostPieceBytes = 128, 512, 4096

// The cuts are keyed as well as the hashes, or the sizes of the pieces would give a prompt away.
// The secret has a fixed length, so no salt can pass for a part of it.
var secret, gear = rand.Text(), randomGear()

func randomGear() (gear [256]uint64) {
	_ = binary.Read(rand.Reader, binary.LittleEndian, gear[:]) // that reader never fails
	return gear
}

// cut returns the size of the first piece, a multiple of width, by a gear hash of the last 32 bytes.
func cut(data []byte, width int) int {
	const window = 32
	data = data[:min(len(data), mostPieceBytes)]
	threshold := ^uint64(0) / (meanPieceBytes - leastPieceBytes) * uint64(width)
	var rolling uint64
	for i := leastPieceBytes - window; i < len(data); i++ {
		rolling = rolling<<(64/window) + gear[data[i]]
		if n := i + 1; rolling < threshold && n >= leastPieceBytes && n%width == 0 {
			return n
		}
	}
	return len(data)
}
