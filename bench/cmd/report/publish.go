package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const pageName = "README.md"

// publish rewrites the figures on the page in dir, and draws the charts. It wants
// every section, since a new checkout's partial run would wipe the others' figures.
func publish(all results, dir string) error {
	for _, s := range sections {
		if s.own(all) == nil {
			return fmt.Errorf("nothing was written: there are no results for %s", s.name)
		}
	}
	path := filepath.Join(dir, pageName)
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	text, err := fillPage(string(page), all)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	for _, c := range charts {
		if err := c.draw(all, dir); err != nil {
			return err
		}
	}
	return os.WriteFile(path, []byte(text), 0o644)
}

// fillPage replaces what stands between each pair of markers, and nothing else.
func fillPage(page string, all results) (string, error) {
	blocks := map[string]string{"Summary": renderSummary(all), "Setup": renderSetup(all)}
	for _, s := range sections {
		blocks[s.name] = s.render(all)
	}
	for _, c := range charts {
		if (section{name: c.section}).own(all) != nil {
			blocks[c.section] = fmt.Sprintf("![%s](%s)\n\n%s", c.title, c.file, blocks[c.section])
		}
	}
	for name, block := range blocks {
		begin, end := "<!-- begin "+name+" -->", "<!-- end "+name+" -->"
		before, rest, _ := strings.Cut(page, begin)
		_, after, ok := strings.Cut(rest, end)
		if !ok {
			return "", fmt.Errorf("no %s followed by %s", begin, end)
		}
		page = before + begin + "\n\n" + block + "\n" + end + after
	}
	return page, nil
}
