package server

import "time"

// NoteTrip passes on how long the server took to answer a reset.
func (s *Server) NoteTrip(trip time.Duration) { s.pool.NoteTrip(trip) }
