package stores

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
)

// A hit is a trace's id and, once the store has sent it, its JSON.
type hit struct{ id, json string }

// traceKey is the same for an id with and without its leading zeros.
func traceKey(id string) string { return strings.ToLower(strings.TrimLeft(id, "0")) }

// fetch gives a hit its JSON, or none if the store lacks the trace. Both kinds of
// store have a trace at the same path.
func (s *Store) fetch(ctx context.Context, h hit) (hit, error) {
	if h.json != "" {
		return h, nil
	}
	path := cmp.Or(s.traceAPI, "/api/traces") + "/" + h.id
	reply, err := s.get(ctx, path, nil)
	has := func(path string) bool { return reply.Get(path).Exists() }
	switch {
	case errors.Is(err, errNotFound):
	case err != nil:
		return h, err
	case has("data.0") || has("result.resourceSpans.0") || has("batches.0") || has("resourceSpans.0") || has("trace.resourceSpans.0"):
		h.json = reply.Get("@ugly").Raw
	case has("errors.0.msg"):
		return h, fmt.Errorf("%s answered %s with an error%s", s.root, path, s.detail(reply.Get("errors.0.msg").Str))
	case !has("data") && !has("trace") && !has("batches") && len(reply.Map()) > 0:
		return h, s.isNot(cmp.Or(s.kind, Jaeger+" or "+Tempo))
	}
	return h, nil
}

// kind tells the store by how it wrapped a trace.
func (h hit) kind() Kind {
	if gjson.Get(h.json, "data").Exists() || gjson.Get(h.json, "result").Exists() {
		return Jaeger
	}
	return Tempo
}

// isPartial reports whether Tempo has cut a trace that was too large for it.
func (h hit) isPartial() bool { return strings.EqualFold(gjson.Get(h.json, "status").Str, "partial") }
