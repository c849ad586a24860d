// Package frugal tells an engine that a watcher reads little of an open request's
// record. Filling all of it at every change is a tenth of what a request costs, and
// the bridge and the recorder, which are most engines' only watchers, do not need it.
package frugal

import "github.com/otelllm/otelllm-go/spans"

// A Watcher marks a watcher for otelllm.WithSinks, which unwraps it. The watcher
// reads only the Engine and the Adapter of a request whose state changes. At the
// first output it also reads what TimeToFirstToken needs, and at the outcome all but
// the list of steps and the causes. The other fields may be another request's.
type Watcher struct {
	spans.Watcher
}
