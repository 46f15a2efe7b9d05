package server

import (
	"github.com/caelus/caelus/internal/borrow"
	"github.com/caelus/caelus/internal/pool"
)

// RecycleSchema closes the connections that are in a paused schema which is being dropped. They
// would not select it again, so they would miss that it has gone and keep its role's rights.
func (s *Server) RecycleSchema(schema *borrow.Schema) {
	s.pool.RecycleSchema(schema.Tag(), pool.Paused)
}
