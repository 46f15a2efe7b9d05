package check

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/caelus/caelus/internal/placement"
)

// WriteText prints the report for a person: what the servers said or, if they
// were not asked, the resolved settings and the shard map; then the capacity
// plan and the findings.
func (r *Report) WriteText(w io.Writer) error {
	p := new(page)
	if len(r.Servers) > 0 {
		p.servers(r.Servers)
	} else {
		p.settings(r.Hosts)
		p.hosts(r.Hosts)
		p.shards(r.Shards)
	}
	if r.Capacity != nil {
		p.capacity(r.Capacity)
	}
	p.findings(r)
	_, err := io.WriteString(w, p.String())
	return err
}

type page struct{ strings.Builder }

// printable keeps a name, or a server's words, from moving the cursor or
// breaking a table.
func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

func (p *page) line(format string, args ...any) {
	p.WriteString(printable(fmt.Sprintf(format, args...)) + "\n")
}

func (p *page) table(rows [][]string) {
	w := tabwriter.NewWriter(p, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = printable(row[i])
		}
		_, _ = io.WriteString(w, strings.Join(row, "\t")+"\n") // a Builder does not fail
	}
	_ = w.Flush()
	p.line("")
}

func (p *page) servers(servers []ServerSummary) {
	rows := [][]string{{"HOST", "ADDRESS", "ROLE", "SCHEMAS", "VERSION", "SYSTEM"}}
	for _, s := range servers {
		schemas, version, system := "-", "-", "-"
		if s.Facts != nil {
			schemas, version, system = strconv.Itoa(s.Schemas), s.Version, s.System
		}
		rows = append(rows, []string{s.Host, s.Addr, s.Role, schemas, version, system})
	}
	p.table(rows)
}

// settings gives each setting's commonest value, then the hosts that differ.
func (p *page) settings(hosts []Host) {
	var names []string
	for _, h := range hosts {
		for _, s := range h.order {
			if !slices.Contains(names, s.Name) {
				names = append(names, s.Name)
			}
		}
	}
	rows := [][]string{{"SETTING", "VALUE"}}
	for _, name := range names {
		common := commonest(hosts, name)
		rows = append(rows, []string{name, orDash(common)})
		for _, h := range hosts {
			if h.Settings[name] != common {
				rows = append(rows, []string{"  on " + h.Name, orDash(h.Settings[name])})
			}
		}
	}
	p.table(rows)
}

func commonest(hosts []Host, name string) string {
	counts, best := map[string]int{}, hosts[0].Settings[name]
	for _, h := range hosts {
		value := h.Settings[name]
		if counts[value]++; counts[value] > counts[best] {
			best = value
		}
	}
	return best
}

func orDash(text string) string {
	if text == "" {
		return "-"
	}
	return text
}

func (p *page) hosts(hosts []Host) {
	const most = 8
	rows := [][]string{{"HOST", "ADDRESS", "REPLICAS", "SCHEMAS"}}
	for _, h := range hosts {
		var entries []string
		for entry := range placement.Compact(h.Schemas) {
			entries = append(entries, entry)
		}
		if entries = append(entries, h.Patterns...); len(entries) > most {
			entries = append(entries[:most], fmt.Sprintf("and %d more", len(entries)-most))
		}
		rows = append(rows, []string{h.Name, h.Addr, orDash(strings.Join(h.Replicas, ", ")), orDash(strings.Join(entries, ", "))})
	}
	p.table(rows)
}

func (p *page) shards(shards []Shard) {
	if len(shards) == 0 {
		return
	}
	rows := [][]string{{"SHARDS", "HOST", "SCHEMAS"}}
	for next := 0; next < len(shards); {
		host := shards[next].Host
		var schemas []string
		for i := next; i < len(shards) && shards[i].Host == host; i++ {
			schemas = append(schemas, shards[i].Schema)
		}
		for entry, covers := range placement.Compact(schemas) {
			numbers := strconv.Itoa(next)
			if covers > 1 {
				numbers += fmt.Sprint("..", next+covers-1)
			}
			rows = append(rows, []string{numbers, host, entry})
			next += covers
		}
	}
	p.table(rows)
}

func (p *page) capacity(c *Capacity) {
	p.line("Connections for %s, control connections included:", counted(c.Instances, "instance"))
	rows := [][]string{{"HOST", "ADDRESS", "EACH", "NEEDED", "LIMIT", "FITS", "IN A ROLLOUT", "MOST INSTANCES", "WITH A POOL PER SCHEMA"}}
	for _, s := range c.Servers {
		row := []string{s.Host, s.Addr, strconv.Itoa(s.PerInstance), strconv.Itoa(s.Needed), "-", "-", "-", "-", "-"}
		if s.Fit != nil {
			row = append(row[:4], strconv.Itoa(s.Limit), yesNo(s.Fits), yesNo(s.FitsRollout),
				strconv.Itoa(s.MaxInstances), strconv.Itoa(s.MaxInstancesPoolPerSchema))
		}
		rows = append(rows, row)
	}
	p.table(rows)
	for _, sentence := range c.growth() {
		p.line("%s", sentence)
	}
	if c.Fit != nil {
		p.line("The fleet has room for %s; with a pool of max_conns for each schema, it would have room for %d.",
			counted(c.MaxInstances, "instance"), c.MaxInstancesPoolPerSchema)
		p.line("")
	}
}

func yesNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}

func (p *page) findings(r *Report) {
	count := map[Severity]int{}
	for _, f := range r.Findings {
		count[f.Severity]++
		where := f.Host
		if f.Addr != f.Host {
			where += " (" + f.Addr + ")"
		}
		p.line("%s: %s: %s", f.Severity, where, f.Problem)
		p.line("  fix: %s", f.Fix)
		for _, statement := range f.SQL {
			p.line("    %s;", statement)
		}
	}
	if len(r.Findings) > 0 {
		p.line("")
	}
	verdict := "No errors"
	if !r.OK {
		verdict = counted(count[Error], "error")
	}
	if count[Advice] > 0 {
		verdict += ", " + counted(count[Advice], "piece") + " of advice"
	}
	if len(r.Servers) == 0 {
		p.line("%s. No server was contacted.", verdict)
	} else {
		p.line("%s on %s.", verdict, counted(len(r.Servers), "server"))
	}
}
