package caelushttp

import (
	"crypto/sha256"
	_ "embed" // for the page's three files
	"encoding/base64"
	"html/template"
	"io"
	"strings"
)

var (
	//go:embed page.html
	markupFile string
	//go:embed page.css
	styleFile string
	//go:embed page.js
	scriptFile string

	page = template.Must(template.New("page").Parse(markupFile))

	// A browser drops carriage returns, which a checkout may have added, before it hashes.
	style  = strings.ReplaceAll(styleFile, "\r", "")
	script = strings.ReplaceAll(scriptFile, "\r", "")

	// contentPolicy allows the page's own style and script, and no way to turn a string into markup.
	contentPolicy = "default-src 'none'; style-src " + hashSource(style) + "; script-src " + hashSource(script) +
		"; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'" +
		"; require-trusted-types-for 'script'; trusted-types 'none'"
)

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
