// Package llmwire reads the HTTP APIs of LLM servers.
//
// [Match] finds the [API] that a request addresses. [API.ReadRequest] takes the
// few parameters that telemetry needs from its body, and a [Decoder] is fed the
// reply as it passes, in pieces of any size. Nothing here reads a clock, and no
// prompt or completion text is kept.
//
// Each dialect has a function that reads one JSON document into a [Reply]. A new
// server needs such a function, and its routes in api.go. One that only
// adds its times to another's API needs a row in times.go.
package llmwire
