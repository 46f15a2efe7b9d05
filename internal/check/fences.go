package check

import (
	"fmt"
	"maps"
	"slices"

	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/move"
)

// readFences finds the fenced schemas to which the plan sends calls. A name that
// the patterns of several hosts admit is left to the resolver.
func (s *Server) readFences(c connection, plan *config.Plan, wanted []string) (err error) {
	if s.Replica { // it has its primary's
		return nil
	}
	s.fences, err = move.ListFences(c.column, func(schema string) bool {
		host, err := plan.Locate(schema)
		return err == nil && host == s.Host || slices.Contains(wanted, schema)
	})
	if err != nil && c.Lost(err) {
		return err
	}
	return nil
}

func (r *review) fences() {
	byTarget := map[string][]string{}
	for _, fence := range r.server.fences {
		byTarget[fence.MovedTo] = append(byTarget[fence.MovedTo], fence.Schema)
	}
	for _, target := range slices.Sorted(maps.Keys(byTarget)) {
		schemas := byTarget[target]
		if target == "" {
			r.add(Advice, "moved_schema", "an unfinished move has fenced "+schemaList(schemas),
				"if no move is running, finish it or undo it")
		} else {
			r.add(Error, "moved_schema", fmt.Sprintf("only a fenced copy is left of %s, moved to host %q", schemaList(schemas), target),
				"list what has moved under the host where it lives now")
		}
		r.findings[len(r.findings)-1].Schemas = schemas
	}
}
