package roster

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"
)

// String returns the roster as tables for a terminal.
func (r *Roster) String() string {
	var text bytes.Buffer
	line := func(w *tabwriter.Writer, cells ...any) {
		shown := make([]string, len(cells))
		for i, cell := range cells {
			shown[i] = plain(fmt.Sprint(cell))
		}
		_, _ = fmt.Fprintln(w, strings.Join(shown, "\t")) // a buffer takes all
	}
	fmt.Fprintf(&text, "Published version: %d. Members: %d.\n", r.Version, len(r.Members))
	if len(r.Members) == 0 {
		return text.String()
	}
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	line(w)
	line(w, "MEMBER", "VERSION", "SERVER", "SHARE", "DEMAND", "OWED", "STATE")
	for _, m := range r.Members {
		if len(m.Seats) == 0 {
			line(w, m.Name, m.Version, "-", "-", "-", "-", m.state(r.Version))
		}
		for _, s := range m.Seats {
			line(w, m.Name, m.Version, s.Addr, s.Share, s.Demand, s.Owed, m.state(r.Version))
		}
	}
	if len(r.Servers) > 0 {
		line(w)
		line(w, "SERVER", "TOTAL_CONNS", "SHARES", "DEMAND", "OWED")
	}
	for _, s := range r.Servers {
		line(w, s.Addr, s.Total, s.Share, s.Demand, s.Owed)
	}
	_ = w.Flush()
	for _, m := range r.Members {
		if m.Reason != "" {
			fmt.Fprintf(&text, "\n%s keeps version %d: %s\n", plain(m.Name), m.Version, plain(m.Reason))
		}
	}
	return text.String()
}

func (m Member) state(published int64) string {
	switch {
	case m.Vanished:
		return "vanished"
	case m.Reason != "":
		return fmt.Sprint("rejected version ", m.Rejected)
	case m.Version != published:
		return "behind"
	}
	return "ok"
}

// plain quotes a text that would break a table or drive a terminal.
func plain(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}
