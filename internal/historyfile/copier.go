package historyfile

import "github.com/otelllm/otelllm-go/spans"

// A Copier writes the records of any number of processes, with their weights, as a history
// without a bound. It serves one goroutine.
type Copier struct {
	dir      string
	writers  map[Process]*Writer
	encoders map[Table]*encoder
}

// NewCopier returns a copier that writes in dir.
func NewCopier(dir string) *Copier {
	return &Copier{dir: dir, writers: map[Process]*Writer{}, encoders: map[Table]*encoder{}}
}

// Add writes a record, now or at [Copier.Flush].
func (c *Copier) Add(process Process, record spans.Record) error {
	w := c.writers[process]
	if w == nil {
		w = NewWriter(c.dir, 0, process)
		w.id = exported + w.id[len(exported):]
		w.encoders, w.sampled, c.writers[process] = c.encoders, true, w
	}
	if w.Add(record) {
		return w.Flush()
	}
	return nil
}

// Flush writes what is left.
func (c *Copier) Flush() error {
	for _, w := range c.writers {
		if err := w.Flush(); err != nil {
			return err
		}
	}
	return nil
}
