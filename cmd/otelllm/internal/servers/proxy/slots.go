package proxy

import (
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"
)

const (
	// slotsInterval is how soon the proxy notices a restart with other slots.
	slotsInterval = 30 * time.Second
	maxProps      = 1 << 20
)

// llamaSlots learns how many sequences llama.cpp runs at once. It asks nothing of
// a server until a reply has shown that to be llama.cpp.
type llamaSlots struct {
	upstream  *url.URL
	transport http.RoundTripper

	slots atomic.Int64
	fresh atomic.Bool // it has asked within slotsInterval
}

// total is 0 while it is unknown.
func (l *llamaSlots) total() int { return int(l.slots.Load()) }

func (l *llamaSlots) sawReply(reply *http.Response) error {
	switch {
	case reply.StatusCode != http.StatusOK:
	case reply.Header.Get("Server") != "llama.cpp":
		l.slots.Store(0)
	case !l.fresh.Swap(true):
		time.AfterFunc(slotsInterval, func() { l.fresh.Store(false) })
		go l.ask()
	}
	return nil
}

// ask leaves the slots unknown if the server wants a key, or routes among several
// models, and as they were if it does not answer.
func (l *llamaSlots) ask() {
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	client := http.Client{Transport: l.transport, Timeout: slotsInterval, CheckRedirect: stay}
	reply, err := client.Get(l.upstream.JoinPath("props").String())
	if err != nil {
		return
	}
	defer reply.Body.Close()
	var props struct {
		TotalSlots int64 `json:"total_slots"`
	}
	_ = json.NewDecoder(io.LimitReader(reply.Body, maxProps)).Decode(&props) // which leaves 0
	l.slots.Store(max(props.TotalSlots, 0))
}
