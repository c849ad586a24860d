package ingest

import (
	"log/slog"
	"time"

	"github.com/otelllm/otelllm-go/internal/events"
	"github.com/otelllm/otelllm-go/internal/events/replay"
	"github.com/otelllm/otelllm-go/internal/text/bounded"
)

// maxSkew is how far from now an engine's own date may be. It runs on this
// machine, so one that is further off counts from something else, such as boot.
const maxSkew = time.Hour

// A stream is one engine's events, from its engine line to its close. All that
// it tells its player is an event and is saved, so a replay gives the same result.
type stream struct {
	*server
	log    *slog.Logger
	number int
	header *events.Engine
	// player is nil until a line has given the time.
	player *replay.Player
	// latest is the engine's highest time so far, and heard is when it came.
	latest time.Duration
	heard  time.Time
	closed bool
}

func (s *server) openStream(header *events.Engine) *stream {
	info := replay.EngineInfo(header)
	st := &stream{server: s, header: header, number: int(s.streams.Add(1))}
	st.log = s.log.With("model", bounded.Text(info.Model), "engine", bounded.Text(info.Name))
	st.log.Info("engine connected")
	if _, taken := s.labels.Swap(st.key(), st); taken {
		st.log.Warn("another connected engine has the same labels, so their series are merged")
	}
	if header.T != 0 {
		st.begin(header.Time())
	} else {
		s.tel.Engine(info).Close() // so that its series exist, at zero
	}
	return st
}

func (s *stream) key() [2]events.Label { return [2]events.Label{s.header.Model, s.header.Engine} }

// begin dates the engine's clock, which reads t.
func (s *stream) begin(t time.Duration) {
	s.latest, s.heard = t, time.Now()
	origin := time.Duration(s.heard.UnixNano()) - t
	if given := s.header.WallOrigin; given == nil || (given.Duration()-origin).Abs() > maxSkew {
		s.header.WallOrigin = new(events.Seconds(origin.Seconds()))
	}
	s.player = replay.NewPlayer(s.tel, s.header)
	s.recorder.save(s.number, s.header, nil)
}

// play plays an event of the engine's. With an error, it may have played a part.
func (s *stream) play(event events.Event, line []byte) error {
	if s.player == nil {
		s.begin(event.Time())
	}
	err := s.apply(event, line)
	// One request whose arrival was lost must not cost the others their steps.
	if step, ok := event.(*events.Step); ok && err != nil && s.player.Prune(step) {
		_ = s.apply(step, nil) // an unknown request is a step's only fault
	}
	if t := event.Time(); t > s.latest && err == nil {
		s.latest, s.heard = t, time.Now()
	}
	return err
}

func (s *stream) apply(event events.Event, line []byte) error {
	if err := s.player.Play(event); err != nil {
		return err
	}
	_, s.closed = event.(*events.Close)
	s.recorder.save(s.number, event, line)
	return nil
}

// now is the header of a line of our own. The engine's clock is taken to have
// run on with ours since we last heard from it.
func (s *stream) now(lineType string) events.Instant {
	t := s.latest + time.Since(s.heard)
	return events.Instant{Header: events.Header{Type: lineType}, T: events.Seconds(t.Round(time.Microsecond).Seconds())}
}

// tick lets time pass for an engine that is hung or idle.
func (s *stream) tick() {
	if s.player != nil && time.Since(s.heard) >= tickInterval {
		_ = s.apply(&events.Tick{Instant: s.now("tick")}, nil) // a tick cannot fail
	}
}

// countBadLine reports whether the stream has begun, and so could count it.
func (s *stream) countBadLine() bool {
	return s.player != nil && s.apply(&events.Lost{Instant: s.now("lost"), Lines: 1, Reason: badLine}, nil) == nil
}

func (s *stream) close() {
	if s.player == nil {
		s.begin(0)
	}
	if !s.closed {
		_ = s.apply(&events.Close{Instant: s.now("close")}, nil) // a close cannot fail
	}
	s.labels.CompareAndDelete(s.key(), s)
	s.log.Info("engine disconnected")
}
