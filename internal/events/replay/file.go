package replay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/internal/events"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

// MaxStreams bounds the engines that are open at once.
const MaxStreams = 1024

// A Summary says what was played.
type Summary struct {
	Requests, Steps int
	// End is the time of the last event.
	End time.Time
}

// File plays the recording at path, and leaves the engines that it does not
// close open as of their last events. Faults that cost only their own line go
// to warn.
func File(ctx context.Context, tel *setup.Telemetry, path string, warn func(error)) (Summary, error) {
	reader, err := events.Open(path, warn)
	if err != nil {
		return Summary{}, err
	}
	defer reader.Close()
	r := recording{tel: tel, players: map[int]*Player{}}
	for ctx.Err() == nil {
		event, err := reader.Next()
		if errors.Is(err, io.EOF) {
			for _, stream := range slices.Sorted(maps.Keys(r.players)) {
				r.players[stream].Tick()
				r.reach(r.players[stream])
			}
			return r.Summary, nil
		}
		if err != nil {
			return r.Summary, err
		}
		if err := r.play(event); err != nil {
			return r.Summary, reader.Errorf("%w", err)
		}
	}
	return r.Summary, context.Cause(ctx)
}

// A recording has a player for each of its open streams.
type recording struct {
	Summary
	tel     *setup.Telemetry
	players map[int]*Player
}

func (r *recording) play(event events.Event) error {
	stream := event.StreamID()
	player := r.players[stream]
	if header, ok := event.(*events.Engine); ok {
		if player != nil {
			player.Close() // the engine has restarted
			r.reach(player)
		} else if len(r.players) == MaxStreams {
			return fmt.Errorf("more than %d streams are open at once", MaxStreams)
		}
		r.players[stream] = NewPlayer(r.tel, header)
		return nil
	}
	if player == nil {
		return fmt.Errorf(`stream %d is not open: an "engine" line must come first`, stream)
	}
	if err := player.Play(event); err != nil {
		return err
	}
	switch event.(type) {
	case *events.Arrive:
		r.Requests++
	case *events.Step:
		r.Steps++
	case *events.Close:
		r.reach(player)
		delete(r.players, stream)
	}
	return nil
}

func (r *recording) reach(player *Player) {
	if now := player.Now(); now.After(r.End) {
		r.End = now
	}
}
