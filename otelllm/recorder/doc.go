// Package recorder keeps a process's latest request and step records in memory,
// whatever the sampling, and serves them with the requests that are still open.
// The otelllm command reads them: give top, explain, report, export, compare, whatif
// or advise the address of the server on which the recorder is mounted.
//
//	rec := recorder.New(recorder.Options{})
//	tel, err := setup.New(ctx, setup.WithEngineOptions(rec.EngineOption()))
//	mux.Handle(recorder.Path, rec)
//
// The reply is a trace file, in OTLP JSON. The span of an open request has no
// outcome, and ends at the time of the reading.
//
// # Who may read
//
// Records have ids and tenants, so mount the recorder on a port that clients do not
// use. It answers only programs on its own machine, unless [Options.Remote] is set,
// and never a web page of another origin or host name.
//
// # Cost
//
// Records are packed into bytes, which the garbage collector need not scan. Once the
// ring is full, recording allocates nothing. A reader holds a lock only to copy a
// small batch, and never while it writes. So a slow reader does not hold up an
// engine, and an engine that hangs in a step can still be read.
package recorder
