package stores

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/internal/ordered"
	"github.com/otelllm/otelllm-go/internal/tracefile"
)

const (
	maxReply = 512 << 20
	// parallel is how many questions a store is asked at once.
	parallel = 8
)

// errNotFound is a status of 404, which a wrong path and an unknown trace both get.
var errNotFound = errors.New("404 Not Found")

// get returns the JSON at a path of the store.
func (s *Store) get(ctx context.Context, path string, query url.Values) (none gjson.Result, err error) {
	reply, err := s.Get(ctx, path, query)
	if err != nil {
		return none, err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(io.LimitReader(reply.Body, maxReply))
	if err != nil {
		return none, cmp.Or(context.Cause(ctx), fmt.Errorf("%s broke off its reply%s", s, s.Quote(err.Error())))
	}
	text := strings.TrimSpace(string(body))
	if err := s.refusal(reply, text); err != nil {
		return none, fmt.Errorf("%s answered %s with %w", s, path, err)
	}
	return gjson.Parse(text), nil
}

// refusal says what a reply is, if it is not JSON that was asked for.
func (s *Store) refusal(reply *http.Response, body string) error {
	const login = "if it wants a login, give --header 'Name: value'"
	status := strings.TrimSpace(fmt.Sprint(reply.StatusCode, " ", http.StatusText(reply.StatusCode)))
	problem := gjson.Get(body, "errors.0.msg").Str // Jaeger's
	switch next, err := reply.Location(); {
	case err == nil && reply.StatusCode/100 == 3:
		return fmt.Errorf("a redirect that is not followed%s; name the store's own address or, %s", s.Quote(next.Scheme+"://"+next.Host), login)
	case reply.StatusCode == http.StatusUnauthorized || reply.StatusCode == http.StatusForbidden:
		return fmt.Errorf("%s; it wants a login, or another one, which --header 'Name: value' gives", status)
	case reply.StatusCode == http.StatusNotFound:
		return fmt.Errorf("%w; check the address", errNotFound)
	case strings.HasPrefix(body, "<"):
		return fmt.Errorf("%s and a web page; check the address or, %s", status, login)
	case reply.StatusCode/100 != 2 || problem != "" && !gjson.Get(body, "data.0").Exists():
		return errors.New(status + s.Quote(cmp.Or(problem, body)))
	case len(body) >= maxReply:
		return fmt.Errorf("more than %d MiB; narrow --since and --until", maxReply>>20)
	case !gjson.Valid(body):
		return errors.New("something other than JSON; check the address")
	}
	return nil
}

func (s *Store) misanswered() error {
	return fmt.Errorf("%s does not answer as %s does; check the address", s, cmp.Or(s.kind, Jaeger+" or "+Tempo))
}

// A hit is a trace's id and, once the store has sent it, its JSON.
type hit struct {
	id   string
	json gjson.Result
	err  error
}

// key is the same for an id with and without its leading zeros.
func (h hit) key() string { return strings.ToLower(strings.TrimLeft(h.id, "0")) }

// fetch gives a hit its JSON, unless the store lacks the trace.
func (s *Store) fetch(ctx context.Context, h hit) hit {
	for _, route := range s.traceRoutes {
		if h.json.Exists() || h.err != nil {
			break
		}
		switch reply, err := s.get(ctx, route+"/"+h.id, nil); {
		case errors.Is(err, errNotFound):
		case err != nil:
			h.err = err
		case reply.Get("[data,result.resourceSpans,batches,resourceSpans,trace.resourceSpans].0.0").Exists():
			h.json = reply
		case len(reply.Map()) > 0 && !reply.Get("[data,trace,batches].0").Exists():
			h.err = s.misanswered()
		}
	}
	return h
}

// add reads the traces that are new. It passes over one that has gone.
func (s *Store) add(ctx context.Context, hits ...hit) error {
	hits = slices.DeleteFunc(hits, func(h hit) bool { return s.traces[h.key()] != nil })
	for h := range ordered.Map(ctx, slices.Values(hits), parallel, func(h hit) hit { return s.fetch(ctx, h) }) {
		// Only a trace that was named must be ours.
		if err := s.parse(ctx, h); err != nil && (h.id == s.Trace || !errors.Is(err, tracefile.ErrForeign)) {
			return err
		}
	}
	return context.Cause(ctx)
}

func (s *Store) parse(ctx context.Context, h hit) error {
	if !h.json.Exists() || s.traces[h.key()] != nil {
		return h.err
	}
	// Of a trace's address, the store is known only by how it wraps the trace.
	if s.kind == "" && !h.json.Get("[data,result].0").Exists() {
		s.kind = Tempo
	}
	if strings.EqualFold(h.json.Get("status").Str, "partial") { // Tempo cuts a trace that is too large for it.
		s.lacks("the store sent only a part of trace %s", human.Text(h.id))
	}
	return tracefile.Read(ctx, strings.NewReader(h.json.Get("@ugly").Raw), "trace "+human.Text(h.id), s.observer, func(entry tracefile.Entry) {
		entry.Path = s.String()
		s.traces[h.key()] = append(s.traces[h.key()], entry)
	})
}
