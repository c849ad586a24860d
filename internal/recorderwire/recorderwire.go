// Package recorderwire names what a recorder and its readers say to each other,
// beyond the spans of a trace file.
package recorderwire

import "go.opentelemetry.io/otel/attribute"

// The parameters of a query. Without any, the reply has all that there is.
const (
	// Since and Until are times in RFC 3339's form. They leave what was under way
	// between them.
	Since = "since"
	Until = "until"
	// Last is Since as a duration before now, by the engines' own clocks.
	Last = "last"
	// Request leaves only the requests that have this text in one of their ids.
	Request = "request"
)

const (
	// ReplyHeader is on every reply, which tells a recorder from any other server.
	ReplyHeader = "Otelllm-Recorder"
	// NoBrowserHeader shows that a request is not a web page's, since browsers let no
	// script set a header that begins with "Sec-".
	NoBrowserHeader = "Sec-Otelllm"
)

// From is on the resource of any line, as a time in nanoseconds. What ended before it is left
// out, because the ring has let go of it or it was not asked for. It is absent if nothing is.
const From attribute.Key = "otelllm.recorder.from"
