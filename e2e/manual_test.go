package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/otelllm/otelllm-go/e2e/harness"
)

// These tests hold the manual to the product. A command in an sh or console block is
// run here, unless its comment says "not run", or <!-- not run --> or
// <!-- run by make TARGET --> stands above the block. What a console block shows must be what its command prints.

func manualPages(t *testing.T) map[string]string {
	t.Helper()
	paths, _ := filepath.Glob(harness.Path("docs", "*.md"))
	pages := map[string]string{}
	for _, path := range append(paths, harness.Path("README.md"), harness.Path("CONTRIBUTING.md")) {
		pages[path] = contentOf(t, path)
	}
	return pages
}

func contentOf(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestManualNamesOnlyWhatExists(t *testing.T) {
	var (
		link    = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
		heading = regexp.MustCompile(`(?m)^#+ (.*)`)
		unspelt = regexp.MustCompile(`[^a-z0-9_ -]`)
		target  = regexp.MustCompile("(?m)(?:^|`|run by )make ([a-z-]+)")
	)
	pages, makefile := manualPages(t), contentOf(t, harness.Path("Makefile"))
	for path, text := range pages {
		for _, m := range link.FindAllStringSubmatch(text, -1) {
			to := path
			if m[1] != "" {
				to = filepath.Join(filepath.Dir(path), m[1])
			}
			_, err := os.Stat(to)
			if err != nil || m[2] != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(pages[to], -1), func(h []string) bool {
				return strings.ReplaceAll(unspelt.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == m[2]
			}) {
				t.Errorf("%s has a dead link: %s", filepath.Base(path), m[0])
			}
		}
		for _, m := range target.FindAllStringSubmatch(text, -1) {
			if !strings.Contains(makefile, "\n"+m[1]+":") {
				t.Errorf("%s names make %s, which does not exist", filepath.Base(path), m[1])
			}
		}
	}
}

type manualCommand struct {
	line  string
	shown []string
	// elsewhere is true if it is not run, or run by another test.
	elsewhere bool
}

var commandBlock = regexp.MustCompile("(?s)(<!-- (?:not run|run by make [a-z-]+) -->\n)?```(sh|console)\n(.*?)```")

func commandsOf(page string) (commands []manualCommand) {
	for _, block := range commandBlock.FindAllStringSubmatch(page, -1) {
		for line := range strings.Lines(strings.ReplaceAll(block[3], "\\\n", "")) {
			line, prompted := strings.CutPrefix(strings.TrimRight(line, "\n"), "$ ")
			if block[2] == "console" && !prompted {
				last := &commands[len(commands)-1]
				last.shown = append(last.shown, line)
				continue
			}
			line, comment, _ := strings.Cut(line, " # ")
			commands = append(commands, manualCommand{line: strings.TrimSpace(line), elsewhere: block[1] != "" || strings.Contains(comment, "not run")})
		}
	}
	return commands
}

func TestManualsCommandsWork(t *testing.T) {
	otelllm, simulate := harness.Build(t, "cmd/otelllm"), harness.Build(t, "examples/simulate")
	engine, load := harness.Build(t, "examples/engine"), harness.Build(t, "examples/load")
	upstream, ci := harness.FreeAddr(t), contentOf(t, harness.Path(".ci", "run"))
	harness.Start(t, harness.Command(engine, nil, "-listen", upstream), "http://"+upstream+"/health")
	traces := filepath.Join(t.TempDir(), "traces.jsonl")
	harness.Run(t, harness.Command(simulate, nil, "-traces-out", traces))

	for path, page := range manualPages(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			dir := t.TempDir()
			for _, name := range []string{"traces.jsonl", "before.jsonl", "after.jsonl"} {
				harness.Run(t, harness.Command("cp", nil, traces, filepath.Join(dir, name)))
			}
			// Only the addresses differ from the manual's, so that nothing else on the machine is touched.
			server, metrics := harness.FreeAddr(t), harness.FreeAddr(t)
			own := []string{upstream, server, metrics}
			here := strings.NewReplacer(
				"127.0.0.1:11434", upstream, "127.0.0.1:8000", server, "127.0.0.1:8400", server, "127.0.0.1:9464", metrics,
				"otelllm proxy", "otelllm proxy --listen "+server+" --metrics-addr "+metrics,
				"go run ./examples/engine", engine+" -listen "+server,
				"go run ./examples/load", load+" -url http://"+server,
				"go run ./examples/simulate", simulate,
			)
			shell := func(line string) *exec.Cmd {
				cmd := harness.Command("bash", []string{"PATH=" + filepath.Dir(otelllm) + ":" + os.Getenv("PATH"), "XDG_STATE_HOME=" + dir}, "-o", "pipefail", "-c", line)
				cmd.Dir = dir
				return cmd
			}
			for _, c := range commandsOf(page) {
				line, isServer := strings.CutSuffix(here.Replace(c.line), " &")
				switch {
				case c.elsewhere:
					if m := subcommand.FindStringSubmatch(c.line); m != nil {
						harness.Run(t, shell(m[1]+" --help"+strings.TrimSuffix(m[2], "&"))) // Its flags are still parsed.
					}
				case strings.HasPrefix(line, "make "):
					if !strings.Contains(ci, "\n"+line+"\n") {
						t.Errorf("CI does not run %q", line)
					}
				case slices.ContainsFunc(address.FindAllString(line, -1), func(a string) bool { return !slices.Contains(own, a) }):
					t.Errorf("%q has an address that is not this test's", c.line)
				case isServer || strings.HasPrefix(line, "otelllm proxy"):
					harness.Start(t, shell("exec "+line), "http://"+server+"/health")
				default:
					if err := shows(harness.Run(t, shell(line)), c.shown); err != nil {
						t.Errorf("%s: %v", c.line, err)
					}
				}
			}
		})
	}
}

var (
	subcommand  = regexp.MustCompile(`(?:^| )(otelllm [a-z]+)(.*)`)
	dateAndTime = regexp.MustCompile(`\d{4}-\d\d-\d\d \d\d:\d\d:\d\d`)
	address     = regexp.MustCompile(`[\w.]+:\d{2,}`)
)

// shows checks that the output has the lines, in their order, at whatever date and time.
func shows(output string, lines []string) error {
	rest := dateAndTime.ReplaceAllString(output, "")
	for _, line := range lines {
		var found bool
		if _, rest, found = strings.Cut(rest, dateAndTime.ReplaceAllString(line, "")+"\n"); !found {
			return fmt.Errorf("the manual shows\n%s\nbut the output is\n%s", line, output)
		}
	}
	return nil
}
