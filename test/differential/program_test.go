package differential

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
)

const schemas = 3

type verb string

const (
	exec     verb = "Exec"
	query    verb = "Query"
	ping     verb = "Ping"
	take     verb = "Conn"
	release  verb = "Close"
	begin    verb = "BeginTx"
	commit   verb = "Commit"
	rollback verb = "Rollback"
	operate  verb = "Operator"
)

// A keeper says where a step's *sql.Stmt is prepared, if it has one.
type keeper string

const (
	onHandle keeper = " kept by the handle"
	onHolder keeper = " kept by the holder"
)

// A step is one call. Each schema has at most one holder, which is a *sql.Conn, a
// *sql.Tx or both, and nobody else waits for its locks. So one goroutine can
// interleave several borrowers, and the outcome is determined.
type step struct {
	verb    verb
	schema  int
	held    bool // the schema's holder makes the call, and not its handle
	options sql.TxOptions
	kept    keeper
	vars    map[string]any // for a step that takes a lease
	statement
}

func (s step) String() string {
	who := "db"
	if s.held {
		who = "holder"
	}
	text := fmt.Sprintf("%s[%d].%s", who, s.schema, s.verb)
	switch s.verb {
	case begin:
		text += fmt.Sprintf("%+v", s.options)
	case operate:
		text += fmt.Sprintf("(%.160q)", s.sql)
	case exec, query:
		text += fmt.Sprintf("(%q", s.sql)
		for _, arg := range s.args {
			text += fmt.Sprintf(", %T(%.40q)", arg, fmt.Sprint(arg))
		}
		text += ")" + string(s.kept)
	}
	if s.vars != nil {
		text += fmt.Sprintf(" with %#v", s.vars)
	}
	return text
}

// A holding is what the generator knows of a schema's holder.
type holding struct {
	conn, tx     bool
	serializable bool
	locked       bool // it may have the named lock of its schema
}

type generator struct {
	*rand.Rand
	program    []step
	holdings   [schemas]holding
	maxHolders int
	exact      bool // as for a variant

	// Programs differ in habit, since a cache shows its faults only when it is warm.
	favourite     int
	changesLeases bool
	varsPercent   int // of the leases
}

func generate(seed uint64, v variant, steps int) []step {
	g := generator{Rand: rand.New(rand.NewPCG(seed, 0)), maxHolders: v.conns - 1, exact: v.exact()}
	g.favourite, g.changesLeases = g.IntN(1000), g.chance(50)
	g.varsPercent = pick(&g, 0, 10, 50)
	for len(g.program) < steps {
		schema := g.IntN(schemas)
		switch h := g.holdings[schema]; {
		case !h.tx && g.chance(4):
			g.migration(schema)
		case h == holding{} && g.chance(2):
			g.absence(schema)
		case h == holding{}:
			g.onFreeSchema(schema)
		case g.chance(20):
			g.onlooker(schema)
		default:
			for n := 1 + g.IntN(3); n > 0 && g.holdings[schema] != (holding{}); n-- {
				g.byHolder(schema)
			}
		}
	}
	for schema := range schemas {
		for g.holdings[schema] != (holding{}) {
			g.letGo(schema)
		}
	}
	return g.program
}

func (g *generator) chance(percent int) bool { return g.IntN(100) < percent }

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

// favour mostly picks the program's favourite.
func (g *generator) favour(choices ...statement) statement {
	if g.chance(60) {
		return choices[g.favourite%len(choices)]
	}
	return pick(g, choices...)
}

func (g *generator) add(s step) {
	if !s.held && !s.away && s.verb != operate && s.verb != ping && g.chance(g.varsPercent) {
		s.vars = g.vars()
	}
	g.program = append(g.program, s)
}

// vars are from few enough values that connections which already have them are found.
func (g *generator) vars() map[string]any {
	vars := map[string]any{}
	for range 1 + g.IntN(2) {
		switch g.IntN(5) {
		case 0:
			vars["time_zone"] = pick(g, "+02:00", "-05:00")
		case 1:
			vars["sql_mode"] = pick(g, "", "ANSI_QUOTES,PIPES_AS_CONCAT", "NO_BACKSLASH_ESCAPES,STRICT_ALL_TABLES")
		case 2:
			vars["foreign_key_checks"] = 0
		default:
			vars["@a"] = pick[any](g, 7, -1, "007", "süß 🙂", `it's \ ; ?`, nil)
		}
	}
	return vars
}

func (g *generator) holders() (n int) {
	for _, h := range g.holdings {
		if h != (holding{}) {
			n++
		}
	}
	return n
}

func (g *generator) onFreeSchema(schema int) {
	switch room := g.holders() < g.maxHolders; {
	case room && g.chance(30):
		g.begin(schema)
	case room && g.chance(20):
		g.holdings[schema].conn = true
		g.add(step{verb: take, schema: schema})
	case g.chance(3):
		g.add(step{verb: ping, schema: schema})
	case g.chance(8): // not by a holder, since a text that the pool cannot read counts as a USE
		g.call(schema, false, shows(pick(g, oddTexts...), g.value()))
	case g.chance(4):
		g.call(schema, false, pick(g, wander, signIn))
	default:
		g.call(schema, false, g.ordinary())
	}
}

// onlooker sees what a holder has committed and locked, and changes what it may read.
func (g *generator) onlooker(schema int) {
	choices := []statement{readAll, readFeed, probeFeedLock, isLocked(schema)}
	if !g.holdings[schema].serializable {
		choices = append(choices, bumpFeed, bumpFeed)
	}
	g.call(schema, false, pick(g, choices...))
}

func (g *generator) byHolder(schema int) {
	h := g.holdings[schema]
	switch n := g.IntN(100); {
	case n < 16:
		g.letGo(schema)
	case n < 35 && !h.tx:
		g.begin(schema)
	case n < 28:
		g.call(schema, true, g.savepoint())
	case n < 38:
		g.call(schema, true, readFeed)
	case n < 40 && h.conn:
		g.add(step{verb: ping, schema: schema, held: true})
	case n < 46 && g.changesLeases:
		g.calls(schema, g.sessionChange(schema, h.tx))
	case n < 48 && g.changesLeases:
		g.holdings[schema].locked = true
		g.calls(schema, []statement{changes(fmt.Sprintf(pick(g, "SELECT GET_LOCK('{%d}', 0)", "DO GET_LOCK(CONCAT('{%d}', ''), 0)"), schema)), readSession})
	case n < 56:
		g.calls(schema, g.statementAndItsTraces())
	default:
		g.call(schema, true, g.ordinary())
	}
}

func (g *generator) begin(schema int) {
	var options sql.TxOptions
	if g.chance(50) {
		options.Isolation = pick(g, sql.LevelReadUncommitted, sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable)
	}
	options.ReadOnly = g.chance(15)
	h := &g.holdings[schema]
	g.add(step{verb: begin, schema: schema, held: h.conn, options: options})
	h.tx, h.serializable = true, options.Isolation == sql.LevelSerializable
}

func (g *generator) letGo(schema int) {
	h := &g.holdings[schema]
	if h.tx {
		g.add(step{verb: pick(g, commit, rollback), schema: schema, held: true})
		h.tx, h.serializable = false, false
	} else {
		g.add(step{verb: release, schema: schema, held: true})
		h.conn = false
	}
	if h.locked && !h.conn {
		h.locked = false
		g.call(schema, false, awaitUnlock(schema))
	}
}

func (g *generator) calls(schema int, statements []statement) {
	for _, st := range statements {
		g.call(schema, true, st)
	}
}

func (g *generator) call(schema int, held bool, st statement) {
	s := step{verb: exec, schema: schema, held: held, statement: st}
	if st.rows != g.chance(4) { // now and then, the other way than it was meant
		s.verb = query
	}
	if !st.textOnly && g.chance(30) {
		s.kept = onHandle
		if held && (!g.holdings[schema].tx || g.chance(50)) {
			s.kept = onHolder
		}
	}
	g.add(s)
}
