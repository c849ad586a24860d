package llmhttp

import (
	"cmp"
	"slices"
	"sync"

	"github.com/otelllm/otelllm-go/otelllm"
)

const (
	maxServedModels = 64
	maxTrialModels  = 16
	// SGLang, and llama.cpp on some routes, answer as whatever name they are given. So
	// that wrong names cannot take all the room, this much more is kept for those that
	// come again among the last maxTurnedAway.
	maxReturningModels = 16
	maxTurnedAway      = 64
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
	// turnedAway has the latest models that were answered as when there was no room.
	turnedAway []answeredAs
	// unnamed is the label of the requests that name no model.
	unnamed string
}

type answeredAs struct{ asked, answered string }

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
	if i := slices.IndexFunc(m.turnedAway, func(a answeredAs) bool { return a.asked == name }); i >= 0 {
		m.admit(m.turnedAway[i], maxServedModels+maxReturningModels)
	}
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
	reply := answeredAs{asked, answered}
	if answered != "" && !m.admit(reply, maxServedModels) && asked != "" && !m.onTrial[asked] {
		m.turnedAway = append(m.turnedAway[max(len(m.turnedAway)+1-maxTurnedAway, 0):], reply)
	}
}

// admit confirms both of a reply's names, unless its model would be one too many.
func (m *models) admit(reply answeredAs, room int) bool {
	asked, answered := reply.asked, reply.answered
	aliases, known := m.aliases[answered]
	if !known && len(m.aliases) >= room {
		return false
	}
	if !known {
		m.aliases[answered] = nil
		m.confirm(answered, answered)
		if m.unnamed = unknownModel; len(m.aliases) == 1 {
			m.unnamed = answered
		}
	}
	if asked == "" || m.labels[asked] != "" || len(aliases) == maxAliases {
		return true
	}
	// The first alias is a label too. Later ones share it, unless they have their own.
	if len(aliases) == 0 || !m.onTrial[asked] {
		aliases = append(aliases, asked)
		m.aliases[answered] = aliases
		m.confirm(asked, aliases[0])
	}
	return true
}

func (m *models) confirm(name, label string) {
	m.labels[name] = cmp.Or(m.labels[name], label)
	delete(m.onTrial, name)
}
