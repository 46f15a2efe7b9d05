// Command report runs the benchmarks, with Caelus and its peers in alternation,
// and prints their figures beside the project's targets. Run it in bench/.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"
)

type options struct {
	patterns    []string
	rounds      int
	window      time.Duration
	results     string
	docs        string
	show, write bool
	serve       bool
}

func main() {
	log.SetFlags(0)
	var o options
	flag.Func("run", "run only the cases that match this `pattern`, as in go test -bench; may be repeated", func(pattern string) error {
		o.patterns = append(o.patterns, pattern)
		return nil
	})
	flag.IntVar(&o.rounds, "rounds", 0, "rounds of each case, in place of its section's; a spread needs 6")
	flag.DurationVar(&o.window, "time", 0, "length of each measurement, in place of its section's")
	flag.StringVar(&o.results, "results", "results.txt", "`file` of raw results, in which a run replaces its own cases")
	flag.StringVar(&o.docs, "docs", ".", "`folder` that holds "+pageName)
	flag.BoolVar(&o.show, "show", false, "run nothing, and report the stored results")
	flag.BoolVar(&o.write, "write", false, "rewrite the figures in "+pageName+" and draw the charts")
	flag.BoolVar(&o.serve, "serve", false, "only start a server for go test -bench, print how to use it, and wait for an interrupt")
	flag.Parse()
	if flag.NArg() > 0 || o.rounds < 0 || o.window < 0 {
		flag.Usage()
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := report(ctx, o)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// report prints the sections that ran, even if others failed.
func report(ctx context.Context, o options) error {
	if o.serve {
		return serve(ctx)
	}
	stored, err := loadResults(o.results)
	if err != nil {
		return err
	}
	jobs, err := plan(o)
	if err != nil {
		return err
	}
	if !o.show {
		err = runJobs(ctx, jobs, func(fresh results) error {
			stored = stored.replace(fresh)
			return stored.save(o.results)
		})
	}
	for _, s := range sections {
		if jobs.include(s) {
			fmt.Printf("## %s\n\n%s\n", s.name, s.render(stored))
		}
	}
	fmt.Print("## Summary\n\n", renderSummary(stored))
	if err != nil || !o.write {
		return err
	}
	return publish(stored, o.docs)
}

// commandLine is how to measure again what this process measures.
func commandLine() string {
	words := []string{"go run ./cmd/report"}
	flag.Visit(func(f *flag.Flag) {
		if f.Name == "rounds" || f.Name == "time" {
			words = append(words, "-"+f.Name, f.Value.String())
		}
	})
	return strings.Join(words, " ")
}
