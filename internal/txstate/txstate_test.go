package txstate

import (
	"errors"
	"testing"

	"github.com/caelus/caelus/internal/sqlscan"
)

type event func(*Tx)

func ok(sql string, r Reply) event {
	return func(t *Tx) {
		t.Sent(sqlscan.Scan(sql, 0))
		t.Succeeded(sqlscan.Scan(sql, 0), r)
	}
}

func fails(sql string, wasOpen bool) event {
	return func(t *Tx) {
		t.Sent(sqlscan.Scan(sql, 0))
		t.Failed(sqlscan.Scan(sql, 0), errors.New("refused"), wasOpen, false)
	}
}

func answer(open bool) event { return func(t *Tx) { t.Resolve(open) } }

func TestATransactionFollowsTheServersWord(t *testing.T) {
	const write, ddl, call = "UPDATE t SET v=1", "DROP TABLE t", "CALL p()"
	open, gone := Reply{true, false, true}, Reply{false, false, true}
	for name, c := range map[string]struct {
		events  []event
		want    State
		partial bool
	}{
		"a write":                        {[]event{ok(write, open)}, Shown, false},
		"an error that ends nothing":     {[]event{fails(write, true), answer(true)}, Shown, false},
		"an error that rolls back":       {[]event{fails(write, true), answer(false)}, Aborted, false},
		"a warning":                      {[]event{ok(write, Reply{true, true, true})}, Doubted, false},
		"warnings that cannot be seen":   {[]event{ok("DO f()", Reply{InTransaction: true})}, Doubted, false},
		"it vanishes under a DO":         {[]event{ok(write, open), ok("DO f()", Reply{})}, Aborted, false},
		"a reader of warnings finds out": {[]event{fails(write, true), ok("SHOW WARNINGS", gone)}, Aborted, false},
		"DDL":                            {[]event{ok(write, open), ok(ddl, gone), ok(write, gone)}, Ended, true},
		"DDL that fails":                 {[]event{fails(ddl, true), answer(false)}, Ended, true},
		"a procedure commits":            {[]event{ok(write, open), ok(call, gone)}, Ended, true},
		"a procedure fails and ends it":  {[]event{fails(call, true), answer(false)}, Aborted, true},
		"a procedure begins another":     {[]event{ok(ddl, gone), ok(call, open)}, Shown, true},
		"a proxy that shows no status":   {[]event{ok(write, gone), fails(write, false)}, Begun, false},
	} {
		tx := Tx{State: Begun}
		for _, happen := range c.events {
			happen(&tx)
		}
		if tx.State != c.want || tx.Partial != c.partial {
			t.Errorf("%s: got %+v; want state %d, and partial %v", name, tx, c.want, c.partial)
		}
	}
}
