package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// lines returns a benchmark's output, with a round for each time.
func lines(name string, times ...float64) (text string) {
	for _, ns := range times {
		text += fmt.Sprintf("Benchmark%s-2 1 %v ns/op\n", name, ns)
	}
	return text
}

func parse(t *testing.T, text string) results {
	t.Helper()
	rs, err := parseResults(text)
	if err != nil {
		t.Fatal(err)
	}
	return rs
}

func TestTargetsAreJudgedOnMedians(t *testing.T) {
	for _, c := range []struct {
		name       string
		bound      bound
		ours, peer []float64
		want       verdict
	}{
		{"an outlier does not count", atLeast(3), []float64{10, 900, 10}, []float64{31, 31, 31}, met},
		{"just short", atLeast(3), []float64{10}, []float64{29.9}, missed},
		{"a tie is not ahead", above(1), []float64{10}, []float64{10}, missed},
		{"no peer", atLeast(3), []float64{10}, nil, notRun},
		{"no case", atLeast(3), nil, nil, notRun},
		{"intervals overlap", level, []float64{10, 11, 12, 13, 14, 15}, []float64{6, 7, 8, 9, 10, 11}, met},
		{"intervals apart", level, []float64{12, 12, 12, 13, 14, 15}, []float64{6, 7, 8, 9, 10, 11}, missed},
		{"behind with no interval", level, []float64{20}, []float64{10}, undecided},
	} {
		s := section{name: "X", targets: []target{{"n=1", speedOver("peer"), c.bound}}}
		rs := parse(t, lines("X/n=1/pool=caelus", c.ours...)+lines("X/n=1/pool=peer", c.peer...)+lines("X/n=2/pool=peer", 1))
		if got := s.judge(rs); len(got) != 1 || got[0].verdict != c.want {
			t.Errorf("%s: got %v, want %s", c.name, got, c.want)
		}
	}
}

func TestRerunReplacesItsOwnCasesWhole(t *testing.T) {
	old := parse(t, "date: old\n"+lines("X/n=1/pool=caelus", 1, 1)+lines("X/n=1/pool=peer", 2)+lines("X/n=2/pool=caelus", 3))
	path := filepath.Join(t.TempDir(), "results.txt")
	if err := old.replace(parse(t, "date: new\n"+lines("X/n=1/pool=caelus", 4))).save(path); err != nil {
		t.Fatal(err)
	}
	rs, err := loadResults(path)
	var got []string
	for _, r := range rs {
		got = append(got, fmt.Sprint(r.inCase, " ", r.contender, " ", r.Values[0].OrigValue, " ", r.GetConfig("date")))
	}
	if want := []string{"X/n=1 caelus 4 new", "X/n=2 caelus 3 old"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestRoundsOfOneProcessAreOneCase(t *testing.T) {
	rs := parse(t, lines("X/n=1/pool=caelus/round=1", 1e9)+lines("X/n=1/pool=caelus/round=2", 2e9)+lines("X/n=1/pool=caelus/round=3", 9e9))
	if s, _ := rs.of("X/n=1").summary("caelus", seconds.key); s.Center != 2 {
		t.Errorf("the median is %v s; want 2", s.Center)
	}
}

func TestSpeedIsShownOverABaseline(t *testing.T) {
	s := section{name: "X", baseline: "default", tables: []table{speedTable}}
	got := s.render(parse(t, lines("X/n=1/pool=caelus-always", 2e6)+lines("X/n=1/pool=default", 1e6)))
	if !strings.Contains(got, "| 500 (0.50×)   | 1000    |") {
		t.Errorf("got\n%s", got)
	}
}

func TestPageShowsAMissAndKeepsItsProse(t *testing.T) {
	page, err := os.ReadFile(filepath.Join("../..", pageName))
	if err != nil {
		t.Fatal(err)
	}
	const name = "Delay/server=mysql/work=tx/delay=5ms/pool="
	filled, err := fillPage(string(page), parse(t, lines(name+"caelus", 1e6)+lines(name+"interpolate", 1.25e6)))
	for _, want := range []string{"- Missed in Delay (MySQL, tx, 5ms)", string(missed), "800 (1.25×)"} {
		if err != nil || !strings.Contains(filled, want) {
			t.Errorf("the page lacks %q; error %v", want, err)
		}
	}
	before, _ := fillPage(string(page), nil)
	if after, _ := fillPage(filled, nil); after != before || !strings.Contains(after, "\n## Method\n") {
		t.Error("filling the page changed more than its figures")
	}
	if _, err := fillPage(strings.Replace(filled, "<!-- end Kept -->", "", 1), nil); err == nil {
		t.Error("a missing marker went unnoticed")
	}
}

func TestPatternsPickSectionsAndServers(t *testing.T) {
	t.Setenv(mysqldVariable, "mysqld")
	for pattern, want := range map[string][]string{
		"Delay/mysql/5ms": {"mysql ^BenchmarkDelay$/mysql/5ms"},
		"Kept":            {"mariadb ^BenchmarkKept$/", "mysql ^BenchmarkKept$/"},
		"Acq/workers=8$":  {"mariadb ^BenchmarkAcquire$/workers=8$"},
		"Nothing":         nil,
		"(":               nil,
	} {
		js, err := plan(options{patterns: []string{pattern}})
		var got []string
		for _, j := range js {
			got = append(got, j.server.name+" "+j.pattern)
		}
		if !slices.Equal(got, want) || (err != nil) != (want == nil) {
			t.Errorf("%s: got %q, %v; want %q", pattern, got, err, want)
		}
	}
}
