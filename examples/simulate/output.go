package main

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
)

// replaceFile calls write with the path of a new file, which takes the place of
// the one at path only if write succeeds. So a failed run leaves an earlier output
// as it was. Standard output, a device or a pipe is written to directly.
func replaceFile(path, input string, write func(path string) error) error {
	earlier, err := os.Stat(path)
	exists := err == nil
	if path == "-" || exists && !earlier.Mode().IsRegular() {
		return write(path)
	}
	if exists {
		if in, err := os.Stat(input); err == nil && os.SameFile(in, earlier) {
			return fmt.Errorf("%s is an input, so it cannot be the output", path)
		}
		path, err = filepath.EvalSymlinks(path)
		if err != nil {
			return err
		}
	}
	pending := filepath.Join(filepath.Dir(path), "."+rand.Text())
	if err := os.WriteFile(pending, nil, 0o666); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	defer os.Remove(pending)
	if err := write(pending); err != nil {
		return err
	}
	if exists {
		if err := os.Chmod(pending, earlier.Mode()); err != nil {
			return err
		}
	}
	return os.Rename(pending, path)
}
