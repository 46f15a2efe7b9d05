package manual

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	h "github.com/caelus/caelus/test/harness"
)

// A project is a user's module, outside the repository.
type project struct {
	t   *testing.T
	dir string
	env []string
}

func newProject(t *testing.T, name string) *project {
	const module = "github.com/caelus/caelus"
	p := &project{t, t.TempDir(), append(os.Environ(), "GOWORK=off")}
	// The repository's own requirements spare it any download.
	p.save("go.mod", strings.Replace(read(t, "../../go.mod"), "module "+module, "module "+name, 1)+
		"\nrequire "+module+" v0.0.0\nreplace "+module+" => \""+h.Must(filepath.Abs("../.."))(t)+"\"\n")
	p.save("go.sum", read(t, "../../go.sum"))
	return p
}

func (p *project) save(name, text string) {
	path := filepath.Join(p.dir, name)
	h.Check(p.t, os.MkdirAll(filepath.Dir(path), 0o700))
	h.Check(p.t, os.WriteFile(path, []byte(text), 0o600))
}

func (p *project) command(line string) *exec.Cmd {
	words := strings.Fields(line)
	cmd := exec.CommandContext(p.t.Context(), words[0], words[1:]...)
	cmd.Dir, cmd.Env = p.dir, p.env
	return cmd
}

func (p *project) run(line string) string {
	p.t.Helper()
	out, err := p.command(line).CombinedOutput()
	if err != nil {
		p.t.Fatalf("%s: %v\n%s", line, err, out)
	}
	return string(out)
}

// startServers runs the guide's first program until the test ends, and exports what it prints.
func (p *project) startServers() {
	p.run("go build -o servers.bin ./servers")
	cmd := p.command("./servers.bin")
	cmd.Stderr, cmd.Cancel = os.Stderr, func() error { return cmd.Process.Signal(os.Interrupt) }
	out := h.Must(cmd.StdoutPipe())(p.t)
	h.Check(p.t, cmd.Start())
	p.t.Cleanup(func() { _ = cmd.Wait() }) // its error says only that the test has ended
	line := h.Must(bufio.NewReader(out).ReadString('\n'))(p.t)
	p.env = append(p.env, strings.Fields(strings.TrimPrefix(line, "export "))...)
}

func TestTheExamplesBuildOutsideTheRepository(t *testing.T) {
	p := newProject(t, "copied")
	h.Check(t, os.CopyFS(p.dir, os.DirFS("../../examples")))
	p.run("go vet ./...")
}

func TestTheGuideCanBeFollowedFromAnEmptyFolder(t *testing.T) {
	const guide = "../../docs/guide.md"
	p := newProject(t, "shop")
	for _, file := range slices.Concat(blocksIn(t, guide, "go"), blocksIn(t, guide, "yaml")) {
		p.save(strings.Fields(file)[1], file) // each begins with a comment that names it
	}
	p.startServers()
	p.run("go run github.com/caelus/caelus/cmd/caelus check --instances 4 caelus.yaml")
	steps := blocksIn(t, guide, "console")
	if steps == nil {
		t.Fatal("the guide shows no command with its output")
	}
	for _, step := range steps {
		line, want, _ := strings.Cut(strings.TrimPrefix(step, "$ "), "\n")
		if got := p.run(line); got != want {
			t.Errorf("%s printed\n%s\nwant\n%s", line, got, want)
		}
	}
	p.run("go test -count=1")
}
