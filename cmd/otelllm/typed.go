package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources"
)

// takeValuesAsTyped lets every duration be typed as "500 ms", and every ratio as "1%".
func takeValuesAsTyped(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		switch flag.Value.Type() {
		case "duration":
			flag.Value = typedDuration{flag.Value}
		case "float64":
			flag.Value = typedRatio{flag.Value}
		}
		// The help leaves out a default of zero only if it knows the type, or reads "0".
		if flag.DefValue == "0s" {
			flag.DefValue = "0"
		}
	})
}

// setTime returns the setter of a flag that takes a moment.
func setTime(into *time.Time) func(string) error {
	return func(text string) (err error) {
		*into, err = sources.ParseTime(text, time.Now())
		return err
	}
}

type typedDuration struct{ pflag.Value }

func (v typedDuration) Set(text string) error {
	length, err := sources.ParseDuration(text)
	if err != nil {
		return err
	}
	return v.Value.Set(length.String())
}

type typedRatio struct{ pflag.Value }

func (v typedRatio) Set(text string) error {
	digits, isPercentage := strings.CutSuffix(strings.TrimSpace(text), "%")
	ratio, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if err != nil {
		return errors.New("want a ratio, such as 0.01 or 1%")
	}
	if isPercentage {
		ratio /= 100
	}
	return v.Value.Set(fmt.Sprint(ratio))
}
