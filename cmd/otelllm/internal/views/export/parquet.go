package export

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/otelllm/otelllm-go/internal/historyfile"
	"github.com/otelllm/otelllm-go/internal/tracefile"
)

// Parquet writes the records that read gives as a history, in a folder that is new or empty.
// The folder appears only once it is whole.
func Parquet(dir string, read func(each func(tracefile.Entry)) error) error {
	dir = filepath.Clean(dir)
	if entries, err := os.ReadDir(dir); len(entries) > 0 || err != nil && !os.IsNotExist(err) {
		return fmt.Errorf("%s must be a folder that is new or empty", dir)
	}
	draft, err := os.MkdirTemp(filepath.Dir(dir), ".otelllm-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(draft)

	copier := historyfile.NewCopier(draft)
	var failed error
	err = read(func(entry tracefile.Entry) {
		text := entry.Resource.Text
		process := historyfile.Process{Host: text("k8s.pod.name", "host.name"), Service: text("service.name"), Instance: text("service.instance.id")}
		if failed == nil {
			failed = copier.Add(process, entry.Record)
		}
	})
	if err := cmp.Or(failed, err, copier.Flush()); err != nil {
		return err
	}
	_ = os.Remove(dir) // An empty folder makes way.
	return os.Rename(draft, dir)
}
