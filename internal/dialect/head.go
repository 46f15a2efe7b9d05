package dialect

import (
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/caelus/caelus/internal/gtid"
)

// A Head is how far a primary had come at one time. It never changes.
type Head struct {
	at       time.Time
	run      Run
	product  string
	counters counters
	own      counter // the one that its clients' commits advance
}

// A counter numbers commits: it is a source of GTIDs, or else the binary log of the server with that UUID.
type counter struct {
	source gtid.Source
	log    string
}

// counters are the highest numbers that a server has.
type counters map[counter]uint64

func countersOf(f *Facts, gtids string) (counters, error) {
	parse := gtid.ParseMySQL
	if f.Product == MariaDB {
		parse = gtid.ParseMariaDB
	}
	position, err := parse(gtids)
	all := counters{}
	for _, span := range position {
		all[counter{source: span.Source}] = span.Last
	}
	return all, err
}

// logOffset orders the places in a server's binary log, whose files are numbered.
func logOffset(file string, offset uint64) uint64 {
	number, _ := strconv.ParseUint(strings.TrimPrefix(path.Ext(file), "."), 10, 64)
	return number<<36 | offset
}

// ReadHead asks a primary how far it has come. It returns nil if its replicas cannot be compared with it.
func (f *Facts) ReadHead(c Conn) (*Head, error) {
	if !f.HasPositions() {
		return nil, nil
	}
	answer, err := SelectRow(c, f.PositionQuery())
	if err != nil {
		return nil, err
	}
	h := &Head{run: f.Run, product: f.Product}
	switch {
	case answer.Int("logged") == 1:
		h.counters, err = countersOf(f, answer["gtids"])
		for c := range h.counters {
			if f.Product == MariaDB && uint64(c.source.Domain()) == answer.uint("own") || c.source.UUID() == answer["own"] && c.source.Tag == "" {
				h.own = c
			}
		}
	case f.Product == MySQL: // whose GTIDs are off by default
		h.own = counter{log: answer["own"]}
		h.counters, err = readLogHead(c, h.own)
	}
	if err != nil || h.counters == nil {
		return nil, err
	}
	h.at = time.Now()
	return h, nil
}

func readLogHead(c Conn, log counter) (counters, error) {
	rows, err := c.Select("SHOW BINARY LOG STATUS")
	if Means(err, Syntax) { // before MySQL 8.2
		rows, err = c.Select("SHOW MASTER STATUS")
	}
	if len(rows) == 0 {
		return nil, err
	}
	return counters{log: logOffset(rows[0]["File"], rows[0].uint("Position"))}, err
}

func (h *Head) comparesWith(replica *Facts) bool {
	return h != nil && replica.HasPositions() && replica.Product == h.product && !replica.Run.SameServer(h.run)
}

// compare returns the age of the oldest head that the replica lacks a part of. admits says that
// the replica reports some lag by itself, which then stands for the commits from before the first head.
func (g *Gauge) compare(c Conn, f *Facts, channels []Row, head *Head, admits bool) (time.Duration, error) {
	g.trail.add(head)
	for waited := time.Duration(0); ; waited += firstHeadPause {
		has, err := readProgress(c, f, channels, head)
		if err != nil {
			return 0, err
		}
		age, known := g.trail.age(has)
		switch {
		case known || admits:
			return age.Truncate(ageStep), nil
		case waited >= ageStep || time.Since(g.trail.steps[0].at) > time.Second:
			return 0, ErrBacklog
		}
		time.Sleep(firstHeadPause)
		if channels, err = g.readChannels(c); err != nil {
			return 0, err
		}
	}
}

const (
	// ageStep is the time that a healthy replica gets for a commit before that counts as lag.
	ageStep = 100 * time.Millisecond
	// firstHeadPause is between the looks at a replica that lacks the first head, and may be about to get it.
	firstHeadPause = ageStep / 4
)

// readProgress returns the GTIDs that a replica has applied, and how much of each source's log it has fetched.
func readProgress(c Conn, f *Facts, channels []Row, head *Head) (counters, error) {
	query := "SELECT @@GLOBAL.gtid_executed AS applied LIMIT 1"
	if f.Product == MariaDB {
		query = "SELECT @@GLOBAL.gtid_slave_pos AS applied, @@GLOBAL.gtid_current_pos AS with_own LIMIT 1"
	}
	row, err := SelectRow(c, query)
	if err != nil {
		return nil, err
	}
	withOwn, err := countersOf(f, row["with_own"])
	if err != nil {
		return nil, err
	}
	has, err := countersOf(f, row["applied"])
	// A former primary's own commits count if they are the head. A replica's others take numbers that mean nothing.
	for counter, last := range withOwn {
		if last == head.counters[counter] {
			has[counter] = last
		}
	}
	for _, channel := range channels {
		has[counter{log: channel[channel.either("Source_UUID", "Master_UUID")]}] = logOffset(
			channel[channel.either("Source_Log_File", "Master_Log_File")], channel.uint(channel.either("Read_Source_Log_Pos", "Read_Master_Log_Pos")))
	}
	return has, err
}

// A trail is the part of a primary's heads that one replica has yet to reach.
type trail struct {
	last  *Head
	steps []step // oldest first
}

// A step is what a head added to the one before. Only that is asked of a replica, since one that
// was seeded from a dump may lack the numbers of earlier primaries for ever.
type step struct {
	counters counters
	at       time.Time
	earlier  bool // its commits may be of any age, since it is from the first head
}

func (t *trail) add(head *Head) {
	last := t.last
	t.last = head
	if last == nil || !last.run.SameServer(head.run) || head.counters[last.own] < last.counters[last.own] { // another history
		t.steps = []step{{counters: counters{head.own: head.counters[head.own]}, at: head.at, earlier: true}}
		return
	}
	added := maps.Clone(head.counters)
	maps.DeleteFunc(added, func(c counter, n uint64) bool { return n <= last.counters[c] })
	switch {
	case len(added) == 0:
	case len(t.steps) == mostMarks:
		maps.Copy(t.steps[mostMarks-1].counters, added)
	default:
		t.steps = append(t.steps, step{counters: added, at: head.at})
	}
}

// age forgets the steps that a replica has reached, and returns the age of the oldest that is left.
func (t *trail) age(has counters) (age time.Duration, known bool) {
	t.steps = slices.DeleteFunc(t.steps, func(s step) bool { return has.reach(s.counters) })
	if len(t.steps) == 0 {
		return 0, true
	}
	return time.Since(t.steps[0].at), !t.steps[0].earlier
}

func (has counters) reach(wanted counters) bool {
	for c, want := range wanted {
		// A log's offsets say nothing of a replica that follows it through another server.
		if n, follows := has[c]; n < want && (follows || c.log == "") {
			return false
		}
	}
	return true
}
