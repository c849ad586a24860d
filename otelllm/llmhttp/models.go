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
	engine *otelllm.Engine
	// name is that in the request, and answered that in a reply.
	name, answered string
	serverKind     string
	// only is set if the handler has one engine, whatever the names.
	only bool
}

// key is the same for all the names of one model, such as Ollama's m and m:latest.
func (m model) key() string {
	if m.only {
		return ""
	}
	name := strings.TrimSuffix(strings.ToLower(cmp.Or(m.answered, m.name)), ":latest")
	return strings.TrimPrefix(strings.TrimPrefix(name, "registry.ollama.ai/"), "library/")
}

// models has an engine for each name. A request needs its engine before the server
// can say whether the name is real, so names on trial have room of their own, and
// wrong ones cannot crowd out those that the server has.
type models struct {
	newEngine func(model string) *otelllm.Engine

	mu      sync.Mutex
	labels  map[string]model
	onTrial map[string]bool
	// asked has the names in requests that were served, and answered those in replies.
	asked, answered *heavy.Set[string]
	// unnamed is the label of the requests that name no model, if not unknownModel.
	unnamed string
}

func (m *models) forName(name string) model {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.asked.Challenge(name) >= confirmedWeight {
		m.asked.Add(name, confirmedWeight/2.0) // so that a name's second request can have its label
	}
	known := name == "" || m.asked.Has(name) || m.answered.Has(name)
	name = cmp.Or(name, m.unnamed, unknownModel)
	switch _, labelled := m.labels[name]; {
	case labelled:
	case len(m.labels) >= maxEngines, !known && len(m.onTrial) == maxTrialModels:
		return model{engine: m.label(otherModel).engine, name: name}
	case !known:
		m.onTrial[name] = true
	}
	return m.label(name)
}

func (m *models) label(name string) model {
	if _, labelled := m.labels[name]; !labelled {
		m.labels[name] = model{engine: m.newEngine(name), name: name}
	}
	return m.labels[name]
}

// served notes that the server took a request, and the model that its reply named.
func (m *models) served(got model, named string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	weight := doubtfulWeight
	if named != "" {
		if named == got.name || !m.answered.Has(named) {
			weight = confirmedWeight
		}
		m.answered.Add(named, confirmedWeight)
		m.unnamed = ""
		if m.answered.Len() == 1 {
			m.unnamed = named
		}
	}
	m.asked.Add(got.name, weight)
	if weight == confirmedWeight && m.asked.Has(got.name) {
		delete(m.onTrial, got.name)
	}
	if label, labelled := m.labels[got.name]; labelled && got.name != unknownModel {
		got.engine = label.engine
		m.labels[got.name] = got
	}
}
