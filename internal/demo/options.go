package demo

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

// The stock pools may fill every schema's cap. These limits keep that within
// a server's max_connections, and within the threads that one machine can run.
const (
	maxConnsPerHost  = 2500
	maxConnsPerFleet = 10000

	maxTenants          = 4000
	connsPerQuietTenant = 2
)

// Options size the fleet and its load. The tags define the command's flags.
type Options struct {
	Hosts       int           `default:"4" help:"Database servers to start."`
	Schemas     int           `default:"8" help:"Schemas on each host."`
	Tenants     int           `placeholder:"N" help:"In place of --schemas, spread this many small schemas over the hosts, a few busy and most quiet. Try 2000."`
	Workers     int           `default:"16" help:"Concurrent callers for each host; every caller uses all the hosts."`
	MaxConns    int           `default:"8" help:"Connections for each stock pool, and for each host under Caelus."`
	Duration    time.Duration `default:"10s" help:"How long to measure each side."`
	Replicas    bool          `help:"With --serve, give each host a replica that takes half of the reads, and is promoted if you kill its primary."`
	Interpolate bool          `help:"Have the driver escape arguments on both sides, in place of preparing statements."`
}

// Validate names the flags whose values are out of range.
func (o Options) Validate() error {
	err := errors.Join(
		checkRange("--hosts", o.Hosts, 1, 64),
		checkRange("--schemas", o.Schemas, 1, 256),
		checkRange("--workers", o.Workers, 1, 256),
		checkRange("--max-conns", o.MaxConns, 1, 256),
		checkRange("--duration", o.Duration, 100*time.Millisecond, 10*time.Minute),
	)
	if err != nil {
		return err
	}
	perHost, flags := o.Schemas*o.MaxConns, "--hosts, --schemas or --max-conns"
	if o.Tenants != 0 {
		if err := checkRange("--tenants", o.Tenants, o.Hosts, maxTenants); err != nil {
			return err
		}
		// Few of the tenants are busy enough to fill their pools.
		perHost, flags = o.firstShard(1)*min(connsPerQuietTenant, o.MaxConns)+o.callers(), "--tenants or --workers"
	}
	if perHost > maxConnsPerHost || perHost*o.Hosts > maxConnsPerFleet {
		return fmt.Errorf("the stock pools could open %d connections a host and %d in all, over the limits of %d and %d: lower %s",
			perHost, perHost*o.Hosts, maxConnsPerHost, maxConnsPerFleet, flags)
	}
	return nil
}

func checkRange[T int | time.Duration](flag string, value, least, most T) error {
	if value < least || value > most {
		return fmt.Errorf("%s must be from %v to %v, not %v", flag, least, most, value)
	}
	return nil
}

func (o Options) shards() int  { return cmp.Or(o.Tenants, o.Hosts*o.Schemas) }
func (o Options) callers() int { return o.Hosts * o.Workers }

// firstShard is where a host's consecutive shards begin, and so where the last host's end.
func (o Options) firstShard(host int) int { return (host*o.shards() + o.Hosts - 1) / o.Hosts }

// rows is the size of each schema's table. Tenants' are small, to be set up quickly.
func (o Options) rows() int {
	if o.Tenants > 0 {
		return 50
	}
	return 1000
}

// warmUp is how long a side runs before it is measured, to dial and fill its caches.
func (o Options) warmUp() time.Duration { return o.Duration / 4 }
