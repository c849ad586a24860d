package llmhttp_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/otelllm/otelllm-go/otelllm/llmhttp"
)

func TestModelLabels(t *testing.T) {
	// Like Ollama and vLLM, strict refuses a model that it lacks. Like llama.cpp,
	// lax answers anything as its one model.
	strict := func(w http.ResponseWriter, r *http.Request) {
		var asked struct{ Model string }
		if _ = json.NewDecoder(r.Body).Decode(&asked); !strings.HasPrefix(asked.Model, "real") {
			w.WriteHeader(http.StatusNotFound)
		}
		_ = json.NewEncoder(w).Encode(map[string]string{"model": asked.Model})
	}
	lax := answer(200, `{"model":"real"}`)
	// Like SGLang, echo answers as whatever it was asked for.
	echo := func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }
	// Like a hosted API, dated answers as a name of its own, and as none for a wrong one.
	dated := func(w http.ResponseWriter, r *http.Request) {
		var asked struct{ Model string }
		if _ = json.NewDecoder(r.Body).Decode(&asked); strings.HasPrefix(asked.Model, "wrong") {
			fmt.Fprint(w, "[]")
			return
		}
		fmt.Fprintf(w, `{"model":"%s-2026"}`, strings.TrimSuffix(asked.Model, ":latest"))
	}
	numbered := func(prefix string, n int) (names []string) {
		for i := range n {
			names = append(names, fmt.Sprint(prefix, i))
		}
		return names
	}
	for _, c := range []struct {
		name              string
		server            http.HandlerFunc
		before, ask, want []string
	}{
		{"each model has its own", strict, nil, []string{"real1", "real2", "real1"}, []string{"real1", "real2", "real1"}},
		{"wrong names do not crowd out a real one", strict, numbered("wrong", 200),
			[]string{"wrong", "real", "real"}, []string{"other", "other", "real"}},
		{"nor do those that the server overlooks", lax, numbered("wrong", 200),
			[]string{"wrong199", "real"}, []string{"other", "real"}},
		{"real ones are bounded too", strict, numbered("real", 200),
			[]string{"real79", "real80"}, []string{"real79", "other"}},
		{"names that are only echoed leave room", echo, numbered("wrong", 200),
			[]string{"real", "real", "wrong", "real"}, []string{"other", "real", "other", "real"}},
		{"but that room is bounded", echo, slices.Concat(numbered("wrong", 100), numbered("wrong", 100)),
			[]string{"wrong95", "wrong96"}, []string{"wrong95", "other"}},
		{"an alias is its model's label", dated, numbered("m", 40), []string{"m0", "m16", "m39"}, []string{"m0", "m16", "m39"}},
		{"a reply without a model confirms no name", dated, numbered("wrong", 100),
			[]string{"wrong99", "m", "m"}, []string{"other", "other", "m"}},
		{"a second alias shares the label of the first", dated, numbered("wrong", 100),
			[]string{"m", "m:latest", "m:latest", "m"}, []string{"other", "other", "m", "m"}},
		{"no name, and one model", lax, nil, []string{"", ""}, []string{"unknown", "real"}},
		{"no name, and two models", strict, numbered("real", 2), []string{""}, []string{"unknown"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			rig := newRig(t)
			handler := llmhttp.HandlerByModel(c.server, rig.engine)
			for _, model := range slices.Concat(c.before, c.ask) {
				post(t.Context(), handler, chatPath, `{"model":"`+model+`"}`)
			}
			var got []string
			for _, request := range rig.requests[len(c.before):] {
				got = append(got, request.Engine.Model)
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("asked for %q, got labels %q, want %q", c.ask, got, c.want)
			}
		})
	}
}
