package main

import (
	"cmp"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources/stores"
)

// storeFlags name a trace store. They are checked only when it is opened, since the
// error of a flag would print its value, which may be a credential.
type storeFlags struct {
	jaeger, tempo string
	headers       []string
}

func (f *storeFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringArrayVarP(&f.headers, "header", "H", nil, "send this `header`, as 'Name: value', to Jaeger or Tempo; may be repeated")
	cmd.Flags().StringVar(&f.jaeger, "jaeger", "", "in place of TRACES, search the Jaeger at this `URL`, by request or time")
	cmd.Flags().StringVar(&f.tempo, "tempo", "", "in place of TRACES, search the Tempo at this `URL`, by request or time")
	cmd.MarkFlagsMutuallyExclusive("jaeger", "tempo")
}

// open returns the store that the flags or the arguments name, or nil.
func (f *storeFlags) open(args []string) (*stores.Store, error) {
	address, kind := cmp.Or(f.jaeger, f.tempo), stores.Jaeger
	if f.tempo != "" {
		kind = stores.Tempo
	}
	switch pasted := slices.ContainsFunc(args, stores.IsTrace); {
	case address != "" && len(args) == 0:
		return stores.Open(kind, address, f.headers)
	case address == "" && pasted && len(args) == 1:
		return stores.Open("", args[0], f.headers)
	case address != "" || pasted:
		return nil, errors.New("a store or a trace's address must be the only source, and a --header needs quotes: 'Name: value'")
	case len(f.headers) > 0:
		return nil, errors.New("--header is for --jaeger, --tempo or a trace's address")
	default:
		return nil, nil
	}
}

// trace returns the id of the trace whose address is the source, if one is.
func (f *storeFlags) trace(args []string) string {
	if store, _ := f.open(args); store != nil { // Reading reports the error.
		return store.Trace
	}
	return ""
}
