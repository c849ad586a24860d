package human

import (
	"bufio"
	"encoding/json"
	"fmt"
	"strconv"
	"unicode/utf16"
)

// WriteJSONLine escapes what JSON allows but a terminal may obey, such as the
// one-character form of the control sequence introducer.
func WriteJSONLine(out *bufio.Writer, line any) error {
	encoded, err := json.Marshal(line)
	if err != nil {
		return err
	}
	for _, r := range string(encoded) {
		if strconv.IsPrint(r) {
			_, _ = out.WriteRune(r) // Flush reports it.
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(out, `\u%04x`, unit)
		}
	}
	return out.WriteByte('\n')
}
