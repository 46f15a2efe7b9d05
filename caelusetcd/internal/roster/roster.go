// Package roster lists a fleet's members, with their versions, shares and demand.
package roster

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/caelus/caelus/caelusetcd/internal/budget"
	"github.com/caelus/caelus/caelusetcd/internal/store"
)

// A Roster is a snapshot of a fleet.
type Roster struct {
	// Version is that of the published configuration.
	Version int64    `json:"version"`
	Members []Member `json:"members"`
	// Servers have the sums of the members' seats.
	Servers []Seat `json:"servers"`
}

// A Member is one process.
type Member struct {
	ID       string    `json:"id"`
	Name     string    `json:"name,omitempty"`
	Joined   time.Time `json:"joined,omitzero"`
	Version  int64     `json:"version"`
	Rejected int64     `json:"rejected_version,omitempty"`
	Reason   string    `json:"rejected_reason,omitempty"`
	// Vanished is set if it has lost its lease, and a server may still have its connections.
	Vanished bool   `json:"vanished,omitempty"`
	Seats    []Seat `json:"servers,omitempty"`
}

// A Seat is a part of one server's total_conns. Its numbers count control connections.
type Seat struct {
	Addr   string `json:"addr"`
	Total  int    `json:"total_conns"`
	Share  int    `json:"share"`
	Demand int    `json:"demand"`
	// Owed are connections beyond the share that may still be open.
	Owed int `json:"owed"`
}

// Read returns the roster of a fleet that has a configuration.
func Read(ctx context.Context, s store.Store) (*Roster, error) {
	state, err := s.Published(ctx)
	if err != nil {
		return nil, err
	}
	records, err := budget.Records(ctx, s)
	if err != nil {
		return nil, err
	}
	reports, err := s.Reports(ctx)
	if err != nil {
		return nil, err
	}
	r := &Roster{Version: state.Version, Members: []Member{}}
	for id, report := range reports {
		r.Members = append(r.Members, Member{
			ID: id, Name: report.Name, Joined: report.Joined, Seats: seatsOf(records[id]),
			Version: report.Version, Rejected: report.Rejected, Reason: report.Reason,
		})
	}
	for id, record := range records {
		if _, live := reports[id]; !live && len(record.Ask.Seats) > 0 {
			r.Members = append(r.Members, Member{ID: id, Name: record.Ask.Name, Version: record.Ask.Version, Vanished: true, Seats: seatsOf(record)})
		}
	}
	slices.SortFunc(r.Members, func(a, b Member) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	var all []Seat
	for _, m := range r.Members {
		all = append(all, m.Seats...)
	}
	r.Servers = byServer(all)
	return r, nil
}

func seatsOf(record *budget.Record) []Seat {
	if record == nil {
		return nil
	}
	var seats []Seat
	for id, ask := range record.Ask.Seats {
		share := record.Grant.Seats[id].Share
		seats = append(seats, Seat{Addr: ask.Addr, Total: ask.Total, Share: share, Demand: ask.Want, Owed: record.Charge(id) - share})
	}
	return byServer(seats)
}

func byServer(seats []Seat) []Seat {
	sums := map[string]Seat{}
	for _, s := range seats {
		sum := sums[s.Addr]
		sums[s.Addr] = Seat{s.Addr, max(sum.Total, s.Total), sum.Share + s.Share, sum.Demand + s.Demand, sum.Owed + s.Owed}
	}
	all := slices.AppendSeq([]Seat{}, maps.Values(sums))
	slices.SortFunc(all, func(a, b Seat) int { return cmp.Compare(a.Addr, b.Addr) })
	return all
}
