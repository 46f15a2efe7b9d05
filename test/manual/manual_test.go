// Package manual checks the README and the docs: their code builds and gives the
// right results, their files load, and their links lead somewhere.
package manual

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	h "github.com/caelus/caelus/test/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

func pages(t *testing.T) []string {
	return slices.Concat([]string{"../../README.md", "../../CHANGELOG.md", "../../bench/README.md"}, h.Must(filepath.Glob("../../docs/*.md"))(t), h.Must(filepath.Glob("../../examples/*/README.md"))(t))
}

func read(t *testing.T, path string) string { return string(h.Must(os.ReadFile(path))(t)) }

func write(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	h.Check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func blocksIn(t *testing.T, page, language string) (found []string) {
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(read(t, page), -1) {
		found = append(found, block[1])
	}
	return found
}

// blocks leaves out the guide, which has a test of its own, and the pages whose code needs another module.
func blocks(t *testing.T, language string) (found []string) {
	for _, page := range pages(t) {
		if !slices.Contains([]string{"guide.md", "recipes.md", "etcd.md"}, filepath.Base(page)) {
			found = append(found, blocksIn(t, page, language)...)
		}
	}
	if found == nil {
		t.Fatal("found no block of", language)
	}
	return found
}

func TestTheCodeBuildsAndGivesTheRightResults(t *testing.T) {
	r := dbtest.New(t, 0)
	program := filepath.Join(h.Must(os.Getwd())(t), "testdata", "main.go")
	overlay := h.Must(json.Marshal(map[string]map[string]string{
		"Replace": {program: write(t, read(t, program)+strings.Join(blocks(t, "go"), "\n"))},
	}))(t)
	out, err := exec.CommandContext(t.Context(), "go", "run", "-overlay", write(t, string(overlay)), program,
		r.User+":"+r.Password, r.Server.Addr).CombinedOutput()
	const want = `sold out: true
in stock: 9
orders: 2
in all shards: 2
the request sees: 42 +02:00
`
	if err != nil || string(out) != want {
		t.Errorf("got %v and\n%s\nwant\n%s", err, out, want)
	}
}

func TestTheFilesLoad(t *testing.T) {
	t.Setenv("DB_PASSWORD", "secret")
	for _, text := range blocks(t, "yaml") {
		if _, err := caelus.LoadConfig(write(t, text)); err != nil {
			t.Errorf("%v, in\n%s", err, text)
		}
	}
}

func TestTheLinksLeadSomewhere(t *testing.T) {
	headings, punctuation := regexp.MustCompile(`(?m)^#+ (.*)$`), regexp.MustCompile(`[^\w -]`)
	for _, page := range pages(t) {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(read(t, page), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			isTarget := func(heading []string) bool {
				return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-") == link[2]
			}
			if _, err := os.Stat(target); err != nil || link[2] != "" && !slices.ContainsFunc(headings.FindAllStringSubmatch(read(t, target), -1), isTarget) {
				t.Errorf("%s: %s leads nowhere", page, link[0])
			}
		}
	}
}
