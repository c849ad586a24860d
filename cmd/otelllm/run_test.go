//go:build unix

package main

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// runScript prepares otelllm run with a shell script as its command.
func runScript(t *testing.T, flags, script string) (cmd *exec.Cmd, read func(name string) string) {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "script"), []byte(script), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd = asProcess(t, dir, "run --metrics-addr 127.0.0.1:0 "+flags+" -- sh script --not-ours")
	cmd.Env = append(cmd.Env, "PATH="+os.Getenv("PATH"))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd, func(name string) string {
		text, _ := os.ReadFile(filepath.Join(dir, name))
		return string(text)
	}
}

func statusOf(t *testing.T, err error) int {
	t.Helper()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	if err != nil {
		t.Fatal(err)
	}
	return 0
}

func TestRunGivesItsCommandTheStdioAndTheSettings(t *testing.T) {
	cmd, _ := runScript(t, "--tenant-header X-Team-Key --profile-every 7",
		`test -S "$OTELLLM_SOCKET" && read -r word && echo "$word $1 $OTELLLM_TENANT_HEADER $OTELLLM_PROFILE_EVERY ${OTELLLM_URL%:*}$OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"`)
	cmd.Env = append(cmd.Env, "OTEL_TRACES_EXPORTER=none", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=meant-for-run")
	cmd.Stdin = strings.NewReader("hello\n")
	out, err := cmd.Output()
	if want := "hello --not-ours X-Team-Key 7 http://127.0.0.1\n"; err != nil || string(out) != want {
		t.Errorf("got %q and %v, want %q", out, err, want)
	}
	if left, _ := filepath.Glob(filepath.Join(cmd.Dir, "otelllm-*")); len(left) > 0 {
		t.Errorf("%q was left behind", left)
	}
}

func TestRunExitsWithItsCommandsStatus(t *testing.T) {
	for script, want := range map[string]int{"exit 0": 0, "exit 3": 3, "kill -KILL $$": 137, "kill -PIPE $$": 141} {
		if cmd, _ := runScript(t, "", script); statusOf(t, cmd.Run()) != want {
			t.Errorf("%s: got %v, want status %d", script, cmd.ProcessState, want)
		}
	}
	if got := statusOf(t, asProcess(t, t.TempDir(), "run --metrics-addr 127.0.0.1:0 ./absent").Run()); got != 127 {
		t.Errorf("got status %d for a command that is not there", got)
	}
}

func TestRunRefusesBadFlagsBeforeItStartsTheCommand(t *testing.T) {
	for flags, want := range map[string]string{
		"--tenant-header X-Team:a": "only a header's name",
		"--vocabularies sglang":    "unknown vocabulary",
		"--metrics-addr 9464":      "--metrics-addr",
		"--profile-every -1":       "--profile-every",
	} {
		cmd, _ := runScript(t, flags, "echo started")
		if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), want) || strings.Contains(string(out), "started") {
			t.Errorf("%s: got %v and %q", flags, err, out)
		}
	}
}

func TestRunNeverKeepsItsCommandFromStarting(t *testing.T) {
	t.Parallel()
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer busy.Close()
	const script = "echo started; exit 3"
	for flags, warning := range map[string]string{
		"--metrics-addr " + busy.Addr().String(): "metrics go to another port",
		"--traces-out absent/f":                  "going on without --traces-out",
		"--events-out absent/f":                  "going on without --events-out",
		"--traces-out script":                    "is not a plain trace file",
		"--events-out script":                    "is not a plain recording",
		"--socket script":                        "goes on without telemetry",
		"":                                       "no engine connected",
	} {
		cmd, read := runScript(t, flags, script)
		out, err := cmd.CombinedOutput()
		if statusOf(t, err) != 3 || read("script") != script {
			t.Errorf("%s: got %v, and the script now holds %q", flags, err, read("script"))
		}
		wantAll(t, string(out), "started", warning)
	}
}

func TestRunPassesEachSignalOnOnce(t *testing.T) {
	cmd, read := runScript(t, "", `trap 'echo int >>got' INT; trap 'echo usr1 >>got' USR1; trap 'exit 5' TERM
echo ready >got; while :; do sleep 0.01; done`)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	run := cmd.Process.Pid
	t.Cleanup(func() { _ = syscall.Kill(-run, syscall.SIGKILL) })
	want := "ready\n"
	await := func() { waitUntil(t, want, func() bool { return len(read("got")) >= len(want) }) }
	// A terminal sends Ctrl-C to the whole group.
	for _, target := range []int{run, -run, run, -run} {
		await()
		_ = syscall.Kill(target, syscall.SIGINT)
		want += "int\n"
		await()
		// A second SIGINT would be passed on before this is.
		_ = syscall.Kill(run, syscall.SIGUSR1)
		want += "usr1\n"
	}
	await()
	_ = syscall.Kill(run, syscall.SIGTERM)
	if status := statusOf(t, cmd.Wait()); status != 5 || read("got") != want {
		t.Errorf("got status %d and signals %q, want %q", status, read("got"), want)
	}
}
