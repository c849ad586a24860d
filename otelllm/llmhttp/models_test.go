package llmhttp_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/otelllm/otelllm-go/otelllm"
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
	rerank := func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(string(must(io.ReadAll(r.Body))), "wrong") {
			w.WriteHeader(http.StatusNotFound)
		}
		fmt.Fprint(w, "{}")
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
		{"a busy one outweighs those that came first", strict, slices.Concat(numbered("real", 90), numbered("real", 64), numbered("real", 64)),
			slices.Repeat([]string{"real-late"}, 5), []string{"other", "other", "other", "real-late", "real-late"}},
		{"names that are only echoed leave room", echo, numbered("wrong", 200),
			[]string{"real", "real", "wrong", "real"}, []string{"other", "real", "other", "real"}},
		{"a model whose replies name none", rerank, numbered("wrong", 20), []string{"real", "real"}, []string{"other", "real"}},
		{"an alias is its model's label", dated, numbered("m", 40), []string{"m0", "m16", "m39"}, []string{"m0", "m16", "m39"}},
		{"a reply without a model proves little", dated, numbered("wrong", 100),
			[]string{"wrong99", "m", "m"}, []string{"other", "other", "m"}},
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

func TestModelLabelsAreBounded(t *testing.T) {
	rig, made := newRig(t), 0
	handler := llmhttp.HandlerByModel(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }),
		func(model string) *otelllm.Engine {
			made++
			return rig.engine(model)
		})
	for i := range 1500 {
		post(t.Context(), handler, chatPath, fmt.Sprintf(`{"model":"m%d"}`, i/5))
	}
	if made != 129 || len(rig.requests) != 1500 {
		t.Errorf("got %d engines and %d requests, want 128 and other, and 1500", made, len(rig.requests))
	}
}
