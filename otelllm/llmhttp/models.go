package llmhttp

import (
	"cmp"
	"strings"
	"sync"

	"github.com/otelllm/otelllm-go/internal/text/heavy"
	"github.com/otelllm/otelllm-go/otelllm"
)

const (
	maxServedModels = 64
	maxTrialModels  = 16
	// maxEngines leaves room for the names that outweigh others, whose engines stay.
	maxEngines = 128

	// A name is doubtful if its reply names no model, or one that has another name.
	// llama.cpp answers to any name at all.
	confirmedWeight, doubtfulWeight = 1, 0.25

	otherModel   = "other"
	unknownModel = "unknown"
)

// A model is what is known of the one that a request asks for.
type model struct {
	// asked is its name in the request, and answered that in a reply.
	asked, answered string
	server          string
	// only is set if the handler has one engine, whatever the names.
	only bool
}

// key is the same for all the names of one model, such as Ollama's m and m:latest.
func (m model) key() string {
	if m.only {
		return ""
	}
	name := strings.TrimSuffix(strings.ToLower(cmp.Or(m.answered, m.asked)), ":latest")
	return strings.TrimPrefix(strings.TrimPrefix(name, "registry.ollama.ai/"), "library/")
}

// models has an engine for each name. A request needs its engine before the server
// can say whether the name is real, so names on trial have room of their own, and
// wrong ones cannot crowd out those that the server has.
type models struct {
	// only serves all the names if there is no newEngine.
	only      *otelllm.Engine
	newEngine func(model string) *otelllm.Engine

	mu      sync.Mutex
	labels  map[string]*label
	onTrial int
	// asked has the names in requests that were served, and answered those in replies.
	asked, answered *heavy.Set[string]
	// unnamed is the label of the requests that name no model.
	unnamed string
}

type label struct {
	engine  *otelllm.Engine
	model   model
	onTrial bool
}

func newModels(newEngine func(string) *otelllm.Engine) *models {
	return &models{
		newEngine: newEngine, labels: map[string]*label{}, unnamed: unknownModel,
		asked: heavy.New[string](maxServedModels), answered: heavy.New[string](maxServedModels),
	}
}

func (m *models) forModel(name string) (*otelllm.Engine, model) {
	if m.newEngine == nil {
		return m.only, model{only: true}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.asked.Challenge(name) >= confirmedWeight {
		m.asked.Add(name, confirmedWeight/2.0) // so that a name's second request can have its label
	}
	known := name == "" || m.asked.Has(name) || m.answered.Has(name)
	name = cmp.Or(name, m.unnamed)
	switch {
	case m.labels[name] != nil:
	case len(m.labels) >= maxEngines, !known && m.onTrial == maxTrialModels:
		return m.label(otherModel).engine, model{asked: name}
	case !known:
		m.label(name).onTrial = true
		m.onTrial++
	}
	l := m.label(name)
	return l.engine, l.model
}

func (m *models) label(name string) *label {
	if m.labels[name] == nil {
		m.labels[name] = &label{engine: m.newEngine(name), model: model{asked: name}}
	}
	return m.labels[name]
}

// served notes that the server took a request, and the model that its reply named.
func (m *models) served(got model, named string) {
	if got.only {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	confirmed := named != "" && (named == got.asked || !m.answered.Has(named))
	if named != "" {
		m.answered.Add(named, confirmedWeight)
		m.unnamed = unknownModel
		if m.answered.Len() == 1 {
			m.unnamed = named
		}
	}
	if confirmed {
		m.asked.Add(got.asked, confirmedWeight)
	} else {
		m.asked.Add(got.asked, doubtfulWeight)
	}
	l := m.labels[got.asked]
	if l == nil || got.asked == unknownModel {
		return
	}
	l.model = got
	if l.onTrial && confirmed && m.asked.Has(got.asked) {
		l.onTrial = false
		m.onTrial--
	}
}
