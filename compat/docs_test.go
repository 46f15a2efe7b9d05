package compat

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/caelus/caelus/test/harness"
)

func TestTheRecipesInTheDocsAreTheOnesTested(t *testing.T) {
	read := func(path string) string { return string(harness.Must(os.ReadFile(path))(t)) }
	page := read("../docs/recipes.md")
	var source string
	for _, path := range harness.Must(filepath.Glob("*.go"))(t) {
		if strings.HasSuffix(path, "_test.go") || path == "doc.go" {
			continue
		}
		source += read(path)
		if !strings.Contains(page, "(../compat/"+path+")") {
			t.Errorf("the page has no link to %s", path)
		}
	}
	for _, block := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(page, -1) {
		if !strings.Contains(source, block[1]) {
			t.Errorf("the page has code that this package does not:\n%s", block[1])
		}
	}
}
