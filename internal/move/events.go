package move

import (
	"context"
	"slices"
)

type event struct {
	name, definer string
	enabled       bool
}

func (s *session) events(ctx context.Context) (events []event, err error) {
	rows, err := s.query(ctx, "SELECT event_name, definer, status FROM information_schema.events WHERE "+isCurrent("event_schema"))
	for _, row := range rows {
		events = append(events, event{row[0], row[1], row[2] == "ENABLED"})
	}
	return events, err
}

// alter names the definer, since the event would otherwise become the mover's.
func (e event) alter(how string) string {
	return "ALTER DEFINER=" + quoteAccount(e.definer) + " EVENT " + quote(e.name) + " " + how
}

// disableEvents keeps an event from running on both servers, or from being spent on a fenced table.
func (s *session) disableEvents(ctx context.Context) error {
	events, err := s.events(ctx)
	if err != nil {
		return err
	}
	events = slices.DeleteFunc(events, func(e event) bool { return !e.enabled })
	if len(events) == 0 {
		return nil
	}
	for _, e := range events {
		s.record.Events = append(s.record.Events, e.name)
	}
	if err := s.writeRecord(ctx); err != nil {
		return err
	}
	return s.alterEvents(ctx, events, "DISABLE")
}

func (s *session) enableEvents(ctx context.Context) error {
	events, err := s.events(ctx)
	if err != nil {
		return err
	}
	events = slices.DeleteFunc(events, func(e event) bool { return e.enabled || !slices.Contains(s.record.Events, e.name) })
	return s.alterEvents(ctx, events, "ENABLE")
}

func (s *session) alterEvents(ctx context.Context, events []event, how string) error {
	for _, e := range events {
		d, err := s.definition(ctx, object{"EVENT", e.name})
		if err == nil {
			// An event also takes the settings of the session that alters it.
			d.Statement = []byte(e.alter(how))
			err = s.define(ctx, d)
		}
		if err != nil && number(err) != unknownEvent { // one that has run for the last time is dropped
			return err
		}
	}
	return nil
}
