package llmhttp

import (
	"cmp"
	"sync"

	"github.com/otelllm/otelllm-go/otelllm"
)

const (
	maxServedModels = 64
	maxTrialModels  = 16
	// maxAliases is the number of other names that are remembered for one model. A
	// server such as llama.cpp answers to any name at all.
	maxAliases = 4

	otherModel   = "other"
	unknownModel = "unknown"
)

// engines finds the engine for a request.
type engines interface {
	forModel(name string) *otelllm.Engine
	// served notes that a request for one name was answered as a model, if any.
	served(asked, answered string)
}

type oneEngine struct{ engine *otelllm.Engine }

func (o oneEngine) forModel(string) *otelllm.Engine { return o.engine }
func (oneEngine) served(_, _ string)                {}

// models has an engine for each model. A request needs its engine before the
// server can say whether the name is real, so names on trial have room of their
// own, and wrong ones cannot crowd out those that the server has.
type models struct {
	newEngine func(model string) *otelllm.Engine

	mu      sync.Mutex
	engines map[string]*otelllm.Engine // by label
	// labels has the label for each name that a reply has confirmed.
	labels map[string]string
	// aliases has each model that a reply has named, with the other names by which
	// it was asked for.
	aliases map[string][]string
	onTrial map[string]bool
	// unnamed is the label of the requests that name no model.
	unnamed string
}

func newModels(newEngine func(string) *otelllm.Engine) *models {
	return &models{
		newEngine: newEngine,
		engines:   map[string]*otelllm.Engine{},
		labels:    map[string]string{},
		aliases:   map[string][]string{},
		onTrial:   map[string]bool{},
		unnamed:   unknownModel,
	}
}

func (m *models) forModel(name string) *otelllm.Engine {
	m.mu.Lock()
	defer m.mu.Unlock()
	label := name
	switch {
	case name == "":
		label = m.unnamed
	case m.labels[name] != "":
		label = m.labels[name]
	case m.onTrial[name]:
	case len(m.onTrial) < maxTrialModels:
		m.onTrial[name] = true
	default:
		label = otherModel
	}
	engine, ok := m.engines[label]
	if !ok {
		engine = m.newEngine(label)
		m.engines[label] = engine
	}
	return engine
}

func (m *models) served(asked, answered string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	aliases, known := m.aliases[answered]
	if answered == "" || !known && len(m.aliases) == maxServedModels {
		return
	}
	if !known {
		m.aliases[answered] = nil
		m.confirm(answered, answered)
		if m.unnamed = unknownModel; len(m.aliases) == 1 {
			m.unnamed = answered
		}
	}
	if asked == "" || m.labels[asked] != "" || len(aliases) == maxAliases {
		return
	}
	// The first alias is a label too. Later ones share it, unless they have their own.
	if len(aliases) == 0 || !m.onTrial[asked] {
		aliases = append(aliases, asked)
		m.aliases[answered] = aliases
		m.confirm(asked, aliases[0])
	}
}

func (m *models) confirm(name, label string) {
	m.labels[name] = cmp.Or(m.labels[name], label)
	delete(m.onTrial, name)
}
