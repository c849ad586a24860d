package main

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources"
)

// This file reads the values of flags as people type them.

// setTime returns the setter of a flag that takes a moment.
func setTime(into *time.Time) func(string) error {
	return func(text string) (err error) {
		*into, err = sources.ParseTime(text, time.Now())
		return err
	}
}

// parseRatio reads a ratio such as 0.01 or 1%.
func parseRatio(text string) (float64, error) {
	digits, isPercentage := strings.CutSuffix(strings.TrimSpace(text), "%")
	ratio, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if isPercentage {
		ratio /= 100
	}
	if err != nil || !(ratio >= 0 && ratio <= 1) {
		return 0, errors.New("want a ratio from 0 to 1, such as 0.01 or 1%")
	}
	return ratio, nil
}

// A duration is a flag's value, such as 500ms or "2 min".
type duration time.Duration

func (*duration) Type() string { return "duration" }

// String is empty for 0, which the help then does not give as a default.
func (d *duration) String() string { return strings.TrimPrefix(time.Duration(*d).String(), "0s") }

func (d *duration) Set(text string) error {
	length, err := sources.ParseDuration(text)
	if length < 0 {
		return errors.New("it cannot be negative")
	}
	*d = duration(length)
	return err
}

// A byteSize is a flag's value, such as 500MB or 2GiB.
type byteSize int64

func (*byteSize) Type() string { return "size" }
func (s *byteSize) String() string {
	return strings.NewReplacer(".0 ", "", " ", "").Replace(humanize.IBytes(uint64(*s)))
}

func (s *byteSize) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	switch {
	case err != nil || n > 1<<60:
		return errors.New("not a size such as 500MB or 2GiB")
	case n > 0 && n < 1000:
		return errors.New("less than 1kB; a size needs its unit, as in 500MB")
	}
	*s = byteSize(n)
	return nil
}
