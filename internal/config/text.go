package config

import (
	"errors"
	"os"
)

// LoadText is Load for a file's text. Errors call it name, and relative
// paths in it start at the working directory.
func LoadText(name string, text []byte) (Config, error) {
	if len(text) > maxFileSize {
		return Config{}, &FileError{Path: name, Err: errors.New("is larger than the limit of 16 MB")}
	}
	dir, err := os.Getwd()
	if err != nil {
		return Config{}, err
	}
	cfg, _, err := parse(text, dir, new(Plan))
	if inFile := (*FileError)(nil); errors.As(err, &inFile) {
		inFile.Path = name
	}
	return cfg, err
}
