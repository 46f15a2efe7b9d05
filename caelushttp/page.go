package caelushttp

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"html/template"
	"io"
	"strings"
)

var (
	//go:embed page
	files embed.FS

	page  = template.Must(template.ParseFS(files, "page/page.html"))
	style = join("page.css")
	// The scripts become one module. Each uses only those before it.
	script = join("format.js", "dom.js", "rates.js", "charts.js", "hosts.js", "troubles.js", "schemas.js", "statement.js", "holders.js", "header.js", "poll.js")

	// contentPolicy allows the page's own style and script, and no way to turn a string into markup.
	contentPolicy = "default-src 'none'; style-src " + hashSource(style) + "; script-src " + hashSource(script) +
		"; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'" +
		"; require-trusted-types-for 'script'; trusted-types 'none'"
)

func join(names ...string) string {
	var text []byte
	for _, name := range names {
		file, err := files.ReadFile("page/" + name)
		if err != nil {
			panic(err)
		}
		text = append(text, file...)
	}
	// A browser drops carriage returns, which a checkout may have added, before it hashes.
	return strings.ReplaceAll(string(text), "\r", "")
}

func hashSource(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// writePage puts everything in one reply, so the page needs no path but its own.
func writePage(w io.Writer, first status) error {
	return page.Execute(w, struct {
		Style  template.CSS
		Script template.JS
		First  status
	}{template.CSS(style), template.JS(script), first})
}
