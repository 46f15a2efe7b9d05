package manual

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	h "github.com/caelus/caelus/test/harness"
)

func TestTheExamplesBuildOutsideTheRepository(t *testing.T) {
	const module = "github.com/caelus/caelus"
	dir, root := t.TempDir(), h.Must(filepath.Abs("../.."))(t)
	h.Check(t, os.CopyFS(dir, os.DirFS("../../examples")))
	// The project's own requirements spare the copy any download.
	goMod := strings.Replace(read(t, "../../go.mod"), "module "+module, "module copied", 1) +
		"\nrequire " + module + " v0.0.0\nreplace " + module + " => \"" + root + "\"\n"
	h.Check(t, os.WriteFile(filepath.Join(dir, "go.mod"), []byte(goMod), 0o600))
	h.Check(t, os.WriteFile(filepath.Join(dir, "go.sum"), []byte(read(t, "../../go.sum")), 0o600))
	vet := exec.CommandContext(t.Context(), "go", "vet", "./...")
	vet.Dir, vet.Env = dir, append(os.Environ(), "GOWORK=off")
	if out, err := vet.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}
