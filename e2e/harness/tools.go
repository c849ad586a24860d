// Package harness runs real programs for the integration tests: this project's
// commands, Jaeger, Prometheus and any other server.
//
//	jaeger := harness.StartJaeger(t)
//	harness.Run(t, harness.Command(harness.Build(t, "cmd/otelllm"), jaeger.Env(), "replay", file))
//	trace := jaeger.Trace(t, id)
//
// Servers listen on free loopback ports and are stopped when their test ends.
// If it failed, the end of each one's log is shown.
package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
)

// Path joins elem to the root of the repository.
func Path(elem ...string) string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", filepath.Join(elem...))
}

// Tool returns the path of a program in .tools/NAME/, in .tools/NAME/bin/ or on
// PATH. It fails the test if there is none.
func Tool(t testing.TB, name string) string {
	t.Helper()
	for _, candidate := range []string{Path(".tools", name, name), Path(".tools", name, "bin", name), name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	t.Fatalf("%s is neither in .tools/ nor on PATH; `make test-integration` installs what it can", name)
	return ""
}

var (
	buildMu sync.Mutex
	built   = map[string]bool{}
)

// Build compiles a main package of the root module, such as "cmd/otelllm", once
// for all tests, and returns the program's path. Programs stay in out/bin, so
// that a later run need not link them again.
func Build(t testing.TB, pkg string) string {
	t.Helper()
	buildMu.Lock()
	defer buildMu.Unlock()
	program := Path("out", "bin", filepath.Base(pkg))
	if !built[pkg] {
		build := exec.Command("go", "build", "-buildvcs=false", "-o", program, "./"+pkg)
		build.Dir = Path()
		Run(t, build)
		built[pkg] = true
	}
	return program
}

// WriteFile writes a file in a temporary directory and returns its path.
func WriteFile(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
