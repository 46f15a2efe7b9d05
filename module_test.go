package caelus_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

func goCommand(t *testing.T, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "GOWORK=off"), t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	return string(out)
}

// Whatever this module requires, even for its tests, enters the module graph of each user.
func TestTheModuleGraphHasNoBrowserEtcdGRPCOrSDK(t *testing.T) {
	graph := goCommand(t, "mod", "graph")
	if !strings.Contains(graph, " github.com/go-sql-driver/mysql@") {
		t.Fatalf("go mod graph gave no driver:\n%s", graph)
	}
	for edge := range strings.Lines(graph) {
		for _, unwanted := range []string{"github.com/chromedp/", "go.etcd.io/", "google.golang.org/grpc", "go.opentelemetry.io/otel/sdk"} {
			if strings.Contains(edge, " "+unwanted) {
				t.Errorf("move what needs this to a nested module: %s", edge)
			}
		}
	}
}

// go install refuses a command by its URL if its module has either directive.
func TestTheModuleNeitherReplacesNorExcludes(t *testing.T) {
	file, err := os.ReadFile("go.mod")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(file)) {
		if strings.HasPrefix(line, "replace") || strings.HasPrefix(line, "exclude") {
			t.Errorf("go.mod has %s", line)
		}
	}
}
