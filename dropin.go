package caelus

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus/internal/borrow"
	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/fleet"
	"github.com/caelus/caelus/internal/route"
	"github.com/caelus/caelus/internal/sqldriver"
)

func init() { sql.Register("caelus", sqlDriver{}) }

// sqlDriver is what sql.Open("caelus", dsn) finds.
type sqlDriver struct{}

func (sqlDriver) OpenConnector(dsn string) (driver.Connector, error) {
	parsed, err := config.ParseDSN(dsn)
	if err != nil {
		return nil, err
	}
	return dropIns.connector(parsed), nil
}

// Open is for wrappers that know nothing of connectors.
func (sqlDriver) Open(dsn string) (driver.Conn, error) {
	parsed, err := config.ParseDSN(dsn)
	if err != nil {
		return nil, err
	}
	return dropIns.connect(context.Background(), parsed)
}

// NewConnector is the drop-in twin of [mysql.NewConnector], for sql.OpenDB. It copies cfg,
// whose Params may hold settings with the prefix pool_.
//
// Handles whose configurations differ only in DBName share a pool. Functions, such as
// DialFunc, BeforeConnect and those of a tls.Config, count as equal only if they are copies
// of one value, so make one configuration and Clone it for each schema. As a connection serves
// them all, BeforeConnect sees no DBName and none of a caller's context values.
func NewConnector(cfg *mysql.Config) (driver.Connector, error) {
	parsed, err := config.FromDriver(cfg)
	if err != nil {
		return nil, err
	}
	return &reusableConnector{dropIns.connector(parsed), parsed}, nil
}

// A reusableConnector outlives Close, which database/sql calls for the first handle
// to close, since programs open several handles on one stock connector.
type reusableConnector struct {
	*sqldriver.Connector
	parsed config.DropIn
}

func (c *reusableConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if errors.Is(err, ErrClosed) {
		return dropIns.connect(ctx, c.parsed)
	}
	return conn, err
}

// dropIns are the pools behind the process's drop-in handles. They form one fleet,
// and so share one housekeeper.
var dropIns = dropInFleet{hosts: map[string][]*sharedHost{}, names: map[string]bool{}}

type dropInFleet struct {
	fleet fleet.Fleet

	mu    sync.Mutex               // guards the maps, and each host's handles
	hosts map[string][]*sharedHost // by config.DropIn.Key
	names map[string]bool
}

type sharedHost struct {
	*fleet.Host
	first   config.DropIn
	handles int
}

func (d *dropInFleet) connector(parsed config.DropIn) *sqldriver.Connector {
	h := d.join(parsed)
	return sqldriver.Fixed(sqlDriver{}, route.At(h.Host, borrow.NewSchema(parsed.Schema)), func() { d.leave(h) })
}

// connect returns a connection that keeps its pool open by itself.
func (d *dropInFleet) connect(ctx context.Context, parsed config.DropIn) (driver.Conn, error) {
	connector := d.connector(parsed)
	defer connector.Close()
	return connector.Connect(ctx)
}

func (d *dropInFleet) join(parsed config.DropIn) *sharedHost {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, h := range d.hosts[parsed.Key] {
		if h.first.SharesWith(parsed) {
			h.handles++
			return h
		}
	}
	// Two pools on one address need two names, or their metrics would collide.
	plan := *parsed.Host
	for n := 2; d.names[plan.Name]; n++ {
		plan.Name = fmt.Sprintf("%s#%d", plan.Addr, n)
	}
	h := &sharedHost{Host: d.fleet.Open(&plan), first: parsed, handles: 1}
	d.hosts[parsed.Key], d.names[plan.Name] = append(d.hosts[parsed.Key], h), true
	return h
}

func (d *dropInFleet) leave(h *sharedHost) {
	d.mu.Lock()
	h.handles--
	last := h.handles == 0
	if last {
		h.Drain() // so that it has left the statistics before its name is free
		key := h.first.Key
		d.hosts[key] = slices.DeleteFunc(d.hosts[key], func(other *sharedHost) bool { return other == h })
		if len(d.hosts[key]) == 0 {
			delete(d.hosts, key)
		}
		delete(d.names, h.Plan().Name)
	}
	d.mu.Unlock()
	if last {
		h.Stop()
	}
}

// DropIns returns the pools behind all of the process's sql.Open("caelus", dsn)
// and [NewConnector] handles, present and future. Each is a host named after its address; a second
// pool on one address has "#2" added, and so on.
func DropIns() Observable { return &dropIns }

func (d *dropInFleet) Stats() Stats                       { return statsOf(d.fleet.Members()) }
func (d *dropInFleet) Holders() []Holder                  { return holdersOf(&d.fleet) }
func (d *dropInFleet) AddTracer(t Tracer) (remove func()) { return addTracer(&d.fleet, t) }
