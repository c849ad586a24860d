package asynclog

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
)

// A pickyLog fails on some lines, and panics on others.
type pickyLog struct{ text strings.Builder }

func (l *pickyLog) Write(line []byte) (int, error) {
	switch {
	case strings.Contains(string(line), "refused"):
		return 0, errors.New("broken pipe")
	case strings.Contains(string(line), "fatal"):
		panic("in the log")
	}
	return l.text.Write(line)
}

func TestLinesThatCannotBeWrittenAreCountedAndTold(t *testing.T) {
	out, drops := new(pickyLog), 0
	handler := New(slog.NewTextHandler(out, nil), 10)
	handler.OnDrop(func() { drops++ })
	for _, message := range []string{"refused", "fatal", "taken"} {
		slog.New(handler).With("file", "a").Info(message)
	}
	if err := handler.Flush(t.Context()); err != nil || drops != 2 {
		t.Errorf("got %d drops and %v, want 2", drops, err)
	}
	for _, want := range []string{"msg=taken file=a", `msg="log lines dropped"`, "count=2"} {
		if !strings.Contains(out.text.String(), want) {
			t.Errorf("the log lacks %s:\n%s", want, &out.text)
		}
	}
}

// A slowLog takes a line only when it is let.
type slowLog chan string

func (l slowLog) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func TestALogThatNeverCatchesUpStillTellsOfItsDrops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out, warnings := make(slowLog), 0
		handler := New(slog.NewTextHandler(out, nil), 10)
		for range 100 {
			slog.New(handler).Info("one")
			slog.New(handler).Info("two")
			if strings.Contains(<-out, "log lines dropped") {
				warnings++
			}
		}
		if warnings < 5 || warnings > 10 {
			t.Errorf("got %d warnings in 100 lines, want about one in ten", warnings)
		}
		go func() {
			_ = handler.Flush(t.Context())
			close(out)
		}()
		for line := range out {
			t.Log(line)
		}
	})
}
