package transport

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/sqlscan"
)

const (
	readOnlySession = "SET SESSION TRANSACTION READ ONLY"
	// leavesState are the effects of a login's statement, other than a SET, that a reset may undo.
	leavesState = sqlscan.Changes | sqlscan.Calls | sqlscan.CallsFunction
)

// An Origin is how a session began, which must be brought back after a reset.
type Origin struct {
	dialect.Origin
	// RunsHook means that RunHookAgain must follow the Assignments.
	RunsHook bool
	// Unrestorable says why nothing can, if that is so.
	Unrestorable error
	// Complete means that the login has set no variable but those in Values.
	Complete bool
	// MayLock means that it may have taken a named lock.
	MayLock bool
	// ReadOnly means that the server has made the session so, and EscapesQuotesOnly is as for a Conn.
	ReadOnly, EscapesQuotesOnly bool
}

var (
	errProxied     = errors.New("a proxy need not pass on a reset, which a stock client never sends")
	errInitConnect = errors.New("the server's init_connect, or a variable of the DSN, does more than set variables")
)

// readOrigin fails only if the connection is lost.
func (c *Conn) readOrigin(hook sqlscan.SetUp) error {
	o := &c.Origin
	o.EscapesQuotesOnly, o.RunsHook, o.Unrestorable = c.EscapesQuotesOnly(), hook.Rest != 0, errProxied
	var own sqlscan.SetUp
	if !c.Proxied {
		o.Unrestorable = c.askOrigin(&own, hook)
	}
	if o.Unrestorable != nil && c.Unanswered(o.Unrestorable) {
		return o.Unrestorable
	}
	o.MayLock = (own.Rest | hook.Rest).Has(sqlscan.GetsLock | sqlscan.Calls | sqlscan.CallsFunction)
	o.Complete = o.Unrestorable == nil && !o.RunsHook
	return nil
}

func (c *Conn) askOrigin(own *sqlscan.SetUp, hook sqlscan.SetUp) error {
	origin, err := dialect.ReadOrigin(c, c.Product)
	if err != nil {
		return err
	}
	c.Origin.Origin = *origin
	own.Add(origin.InitConnect, c.Mode)
	own.Add(paramsCommand(c.Login), c.Mode)
	if own.Rest.Has(leavesState) {
		return errInitConnect
	}
	// Where the handshake has not set the connection's collation, the client's may be another.
	bindsAsClient := c.Product == dialect.MariaDB || !origin.HasRoles // or MySQL 5.7
	if bindsAsClient && origin.Collation != cmp.Or(c.Login.Collation, "utf8mb4_general_ci") {
		if err := c.askClientCollation(); err != nil {
			return err
		}
	}
	if c.Origin.RunsHook {
		return c.Origin.Add(c, own.Variables)
	}
	return c.Origin.Add(c, append(own.Variables, hook.Variables...))
}

// askClientCollation binds a string, since no variable shows it.
func (c *Conn) askClientCollation() error {
	const query = "SELECT COLLATION(?) AS bound LIMIT 1"
	stmt, err := c.Prepare(query)
	if err != nil { // the server may have no room for a statement
		return c.clearAfter(err)
	}
	defer stmt.Close()
	rows, err := c.read(c.Query(stmt, query, []driver.Value{"a"}))
	if len(rows) == 1 {
		c.Origin.KeepClientCollation(rows[0].Sole())
	}
	return err
}

// makeReadOnly takes a refusal for an answer, since not every server can.
func (c *Conn) makeReadOnly() error {
	err := c.Command(readOnlySession)
	if err != nil && c.Unanswered(err) {
		return err
	}
	o := &c.Origin
	if o.ReadOnly = err == nil && !c.IgnoresReadOnly; o.ReadOnly && !o.RunsHook {
		o.Assignments += "," + o.MakeReadOnly
	}
	return nil
}

// paramsCommand repeats the driver's, which keeps the order of the DSN. Only FormatDSN shows that order.
func paramsCommand(login *mysql.Config) string {
	if len(login.Params) == 0 {
		return ""
	}
	dsn := login.FormatDSN()
	query := "&" + dsn[strings.LastIndexByte(dsn, '?')+1:]
	names := slices.SortedFunc(maps.Keys(login.Params), func(a, b string) int {
		return strings.LastIndex(query, "&"+a+"=") - strings.LastIndex(query, "&"+b+"=")
	})
	for i, name := range names {
		names[i] = name + " = " + login.Params[name]
	}
	return "SET " + strings.Join(names, ", ")
}

// RunHookAgain ends the restoring of a session. After an error the connection must be closed.
func (c *Conn) RunHookAgain(ctx context.Context, plan *config.HostPlan) (err error) {
	defer func() { // as in Dial
		if v := recover(); v != nil {
			c.Abort()
			err = fmt.Errorf("panic in OnConnect: %v", v)
		}
	}()
	if plan.OnConnect == nil {
		return errors.New("OnConnect has been removed")
	}
	if _, err := c.runHook(ctx, plan.OnConnect); err != nil || !c.Origin.ReadOnly {
		return err
	}
	return c.Command(readOnlySession)
}
