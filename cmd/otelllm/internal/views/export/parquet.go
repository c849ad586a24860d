package export

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources"
	"github.com/otelllm/otelllm-go/internal/historyfile"
	"github.com/otelllm/otelllm-go/internal/tracefile"
)

// Parquet writes a source as a history, in a folder that is new or empty. The folder
// appears only once it is whole.
func Parquet(ctx context.Context, dir string, source sources.Source, filter sources.Filter, observer tracefile.Observer) error {
	dir = filepath.Clean(dir)
	if entries, err := os.ReadDir(dir); len(entries) > 0 || err != nil && !os.IsNotExist(err) {
		return fmt.Errorf("%s must be a folder that is new or empty", dir)
	}
	draft, err := os.MkdirTemp(filepath.Dir(dir), ".otelllm-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(draft)

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	copier := historyfile.NewCopier(draft)
	err = sources.Read(ctx, source, filter, observer, func(entry tracefile.Entry) {
		text := entry.Resource.Text
		process := historyfile.Process{Host: text("k8s.pod.name", "host.name"), Service: text("service.name"), Instance: text("service.instance.id")}
		if err := copier.Add(process, entry.Record); err != nil {
			fail(err)
		}
	})
	if err := cmp.Or(context.Cause(ctx), err, copier.Flush()); err != nil {
		return err
	}
	_ = os.Remove(dir) // An empty folder makes way.
	return os.Rename(draft, dir)
}
