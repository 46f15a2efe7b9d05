package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/caelus/caelus/internal/login"
)

// Load reads and validates a YAML file. An error in it gives the file, the
// line, the key and a fix.
func Load(path string) (Config, error) {
	cfg, _, err := load(path, new(Plan))
	return cfg, err
}

// LoadText is Load for a file's text. Errors call it name, and relative
// paths in it start at the working directory.
func LoadText(name string, text []byte) (Config, error) {
	cfg, _, err := parse(name, text, decoder{}, new(Plan))
	return cfg, err
}

// LoadPlan is Load followed by Resolve, at the cost of Load alone.
func LoadPlan(path string) (*Plan, error) {
	return new(Plan).Reload(path)
}

// Reload is LoadPlan for a file that follows p. It keeps what p was given in code.
func (p *Plan) Reload(path string) (*Plan, error) {
	_, plan, err := load(path, p)
	return plan, err
}

// FileError is a mistake in a configuration file.
type FileError struct {
	Path string
	Line int    // 0 if it is the whole file's
	Key  string // "" if it is no key's
	Err  error  // what is wrong, and the fix
}

// Error has the form path:line: key: what is wrong.
func (e *FileError) Error() string {
	where := e.Path
	if e.Line > 0 {
		where += fmt.Sprint(":", e.Line)
	}
	if e.Key != "" {
		where += ": " + e.Key
	}
	return where + ": " + e.Err.Error()
}

// Unwrap returns e.Err.
func (e *FileError) Unwrap() error { return e.Err }

func load(path string, old *Plan) (Config, *Plan, error) {
	text, err := readAtMost(path, maxFileSize, "16 MB")
	if err != nil {
		return Config{}, nil, err
	}
	return parse(path, text, decoder{dir: filepath.Dir(path)}, old)
}

func parse(path string, text []byte, d decoder, old *Plan) (Config, *Plan, error) {
	root, err := parseYAML(text)
	if err == nil {
		d.dir, err = filepath.Abs(d.dir)
	}
	if err != nil {
		return Config{}, nil, inFile(path, err)
	}
	cfg := d.config(root)
	if d.err != nil {
		return Config{}, nil, inFile(path, d.err)
	}
	plan, err := Resolve(old.carryInto(cfg))
	if m := (*mistake)(nil); errors.As(err, &m) {
		return Config{}, nil, &FileError{path, d.line(m), m.key, m.err}
	}
	return cfg, plan, err
}

func inFile(path string, err error) error {
	if e := (*FileError)(nil); errors.As(err, &e) {
		e.Path = path
	}
	return err
}

func readAtMost(path string, limit int64, limitText string) ([]byte, error) {
	file, err := os.Open(path)
	if unopened := (*fs.PathError)(nil); errors.As(err, &unopened) && login.MayBeDSN(path) {
		unopened.Path = "the path (not shown, as it looks like a DSN)"
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, limit+1))
	if int64(len(text)) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %s", path, limitText)
	}
	return text, err
}
