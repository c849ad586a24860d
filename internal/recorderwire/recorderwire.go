// Package recorderwire names what a recorder and its readers say to each other,
// beyond the spans of a trace file.
package recorderwire

import (
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelllm/otelllm-go/spans"
)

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

// On the resource of any line.
const (
	// From is a time in nanoseconds. What ended before it is left out, because the
	// ring has let go of it or it was not asked for. It is absent if nothing is.
	From attribute.Key = "otelllm.recorder.from"
	// Overtaken is true once the ring has let go of records that were yet to be sent.
	Overtaken attribute.Key = "otelllm.recorder.overtaken"
)

// A Status is how a running engine was when it was asked. The history stores it as JSON.
type Status struct {
	Started time.Time `json:"started"`
	Now     time.Time `json:"now"`
	// Steps is the number of the last step that ended.
	Steps int64 `json:"steps"`
	// The rest is as in [spans.Status].
	Stalled time.Duration           `json:"stalled_ns"`
	Reason  spans.Reason            `json:"reason"`
	Where   string                  `json:"where"`
	KVUsage spans.Optional[float64] `json:"kv_usage"`
	Speed   spans.Optional[float64] `json:"speed"`
}

// A status is on the resource of its engine's scheduler span. Times are in nanoseconds.
const (
	keyNow     attribute.Key = "otelllm.status.now"
	keyStarted attribute.Key = "otelllm.status.started"
	keySteps   attribute.Key = "otelllm.status.steps"
	keyStalled attribute.Key = "otelllm.status.stalled"
	keyReason  attribute.Key = "otelllm.status.reason"
	keyWhere   attribute.Key = "otelllm.status.where"
	keyKVUsage attribute.Key = "otelllm.status.kv_usage"
	keySpeed   attribute.Key = "otelllm.status.speed"
)

// Attributes returns the status as those of a resource.
func (s *Status) Attributes() []attribute.KeyValue {
	attrs := []attribute.KeyValue{
		keyNow.Int64(s.Now.UnixNano()), keyStarted.Int64(s.Started.UnixNano()), keySteps.Int64(s.Steps),
		keyStalled.Int64(int64(s.Stalled)), keyReason.String(string(s.Reason)), keyWhere.String(s.Where),
	}
	if s.KVUsage.Known {
		attrs = append(attrs, keyKVUsage.Float64(s.KVUsage.Value))
	}
	if s.Speed.Known {
		attrs = append(attrs, keySpeed.Float64(s.Speed.Value))
	}
	return attrs
}

// StatusOf returns the status that a resource holds, if it holds one.
func StatusOf(resource map[attribute.Key]attribute.Value) (status Status, known bool) {
	usage, hasUsage := resource[keyKVUsage]
	speed, hasSpeed := resource[keySpeed]
	status = Status{
		Now: Time(resource[keyNow]), Started: Time(resource[keyStarted]), Steps: resource[keySteps].AsInt64(),
		Stalled: time.Duration(resource[keyStalled].AsInt64()), Reason: spans.Reason(resource[keyReason].AsString()),
		Where: resource[keyWhere].AsString(), KVUsage: spans.Optional[float64]{Value: usage.AsFloat64(), Known: hasUsage},
		Speed: spans.Optional[float64]{Value: speed.AsFloat64(), Known: hasSpeed},
	}
	return status, !status.Now.IsZero()
}

// Time reads a time in nanoseconds. It is zero for an attribute that is absent.
func Time(v attribute.Value) time.Time {
	if v.AsInt64() <= 0 {
		return time.Time{}
	}
	return time.Unix(0, v.AsInt64()).UTC()
}
