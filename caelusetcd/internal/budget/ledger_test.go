package budget

import (
	"fmt"
	"testing"
	"time"
)

// BenchmarkARoundOf1000MembersOn32Hosts is the leader's work for news of one host.
func BenchmarkARoundOf1000MembersOn32Hosts(b *testing.B) {
	records, alive := map[string]*Record{}, map[string]bool{}
	for member := range 1000 {
		r := &Record{Ask: Ask{Seats: map[SeatID]SeatAsk{}}, askRevision: 1}
		for host := range 32 {
			r.Ask.Seats[SeatID(host)] = SeatAsk{Addr: fmt.Sprint("db", host), Total: 5000, Want: member % 7 * 2}
		}
		records[fmt.Sprint(member)], alive[fmt.Sprint(member)] = r, true
	}
	l := newLedger()
	for b.Loop() {
		l.due["db0"] = true
		for id, grant := range l.divide(time.Now(), 1, records, alive, new(reaper)) {
			records[id].Grant = grant
		}
	}
}
