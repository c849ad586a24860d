//go:build unix

package ingest

import (
	"context"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/servers/live"
	"github.com/otelllm/otelllm-go/internal/testkit/rig"
)

func TestOnlyTheOwnerCanWriteTheSocket(t *testing.T) {
	t.Chdir(t.TempDir()) // a socket's path must be short
	defer syscall.Umask(syscall.Umask(0))
	listener, err := listen("new/s")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	for _, path := range []string{"new", "new/s"} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s: got %v, %v", path, info, err)
		}
	}
}

func TestListenReplacesOnlyAStaleSocket(t *testing.T) {
	t.Chdir(t.TempDir())
	stale, err := listen("s")
	if err != nil {
		t.Fatal(err)
	}
	stale.SetUnlinkOnClose(false)
	stale.Close()
	live, err := listen("s")
	if err != nil {
		t.Fatal(err)
	}
	defer live.Close()
	if err := os.WriteFile("file", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		"s":                      "is in use",
		"file":                   "is not a socket",
		"@s":                     "open to every user",
		strings.Repeat("s", 200): "can be at most",
	} {
		if _, err := listen(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
}

func TestShutdownPlaysWhatWasSentAlsoIfNotYetAccepted(t *testing.T) {
	t.Chdir(t.TempDir())
	tel := newTelemetry(t)
	ctx, stop := context.WithCancel(t.Context())
	err := Config{Socket: "s", Config: live.Config{Log: slog.New(slog.DiscardHandler)}, Ready: func() error {
		defer stop()
		conn, err := net.Dial("unix", "s")
		if err != nil {
			return err
		}
		t.Cleanup(func() { conn.Close() })
		_, err = io.WriteString(conn, twoOpen+"\n"+finishA+"\n")
		return err
	}}.take(ctx, tel)
	if err != nil {
		t.Fatal(err)
	}
	rig.Read(t, tel).Want(t, rig.Samples{"otelllm_requests_total{outcome=stop}": 1, "otelllm_requests_total{outcome=abandoned}": 1})
	if _, err := os.Stat("s"); err == nil {
		t.Error("the socket was left behind")
	}
}

func TestAnEngineThatServesOnIsToldOfAStopBeforeItsWritesFail(t *testing.T) {
	t.Chdir(t.TempDir())
	listener, err := listen("s")
	if err != nil {
		t.Fatal(err)
	}
	conn, err := net.Dial("unix", "s")
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	stop()
	go func() {
		defer conn.Close()
		_, _ = io.Copy(io.Discard, conn)
		_, _ = io.WriteString(conn, twoOpen+"\n"+finishA+"\n")
	}()
	s := newServer(newTelemetry(t), slog.New(slog.DiscardHandler))
	s.serve(ctx, listener, Config{})
	rig.Read(t, s.tel).Want(t, rig.Samples{stops: 1})
}
