package main

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestOnlyASuccessReplacesAnEarlierOutput(t *testing.T) {
	for _, tc := range []struct {
		name, input string
		failure     error
		want        string
	}{
		{name: "success", want: "new"},
		{name: "failure", failure: errors.New("interrupted"), want: "earlier"},
		{name: "the output is the input", input: "out", want: "earlier"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			if err := os.WriteFile("out", []byte("earlier"), 0o600); err != nil {
				t.Fatal(err)
			}
			err := replaceFile("out", tc.input, func(path string) error {
				return errors.Join(os.WriteFile(path, []byte("new"), 0o666), tc.failure)
			})
			got, _ := os.ReadFile("out")
			files, _ := filepath.Glob("*")
			if string(got) != tc.want || (err == nil) != (tc.want == "new") || len(files) != 1 {
				t.Errorf("got %q, error %v and the files %v; want only out, with %q", got, err, files, tc.want)
			}
		})
	}
}
