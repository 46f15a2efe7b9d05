package config

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

func TestTheManualHasARowForEachSettingWithItsDefault(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*.md")
	var manual []byte
	for _, page := range pages {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		manual = append(manual, text...)
	}
	for _, row := range table {
		if want := "| `" + row.key + "` | "; !regexp.MustCompile(regexp.QuoteMeta(want) + "`?" + row.fallback).Match(manual) {
			t.Errorf("no table in docs/ has a row that starts with %s%s", want, row.fallback)
		}
	}
}
