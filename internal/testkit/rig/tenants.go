package rig

import (
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

var arrival = regexp.MustCompile(`"type": ?"arrive"`)

// WithTenants returns the path of a copy of a gzipped recording, whose requests
// belong in turn to the tenants t0, t1 and t2.
func WithTenants(t testing.TB, recording string) string {
	t.Helper()
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	file, err := os.Open(recording)
	check(err)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	check(err)
	events, err := io.ReadAll(unzipped)
	check(err)

	arrivals := 0
	events = arrival.ReplaceAllFunc(events, func(field []byte) []byte {
		arrivals++
		return fmt.Appendf(nil, `%s,"tenant":"t%d"`, field, arrivals%3)
	})
	path := filepath.Join(t.TempDir(), "tenants.events.jsonl")
	check(os.WriteFile(path, events, 0o600))
	return path
}
