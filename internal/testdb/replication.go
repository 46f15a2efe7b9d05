package testdb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"time"
)

// A dialect holds what the two servers spell differently.
type dialect struct {
	logReplicated string // the flag that lets a promoted replica serve its old primary
	follow        string // takes a host, a port and a password
	delay         string // takes seconds
	position      string
	reached       string // takes a position, and waits up to a second for it
	received      string // the column of the replica's status with the position that it has fetched
	statusGrant   string
	replica       string // the word in START and STOP
}

var (
	mariaDBDialect = dialect{
		logReplicated: "--log-slave-updates",
		follow: "SET GLOBAL gtid_slave_pos = @@gtid_current_pos; CHANGE MASTER TO MASTER_HOST = '%s', MASTER_PORT = %s, " +
			"MASTER_USER = 'root', MASTER_PASSWORD = '%s', MASTER_CONNECT_RETRY = 1, MASTER_USE_GTID = slave_pos",
		delay:       "CHANGE MASTER TO MASTER_DELAY = %d",
		position:    "SELECT @@gtid_binlog_pos",
		reached:     "SELECT MASTER_GTID_WAIT(?, 1) = 0",
		received:    "Gtid_IO_Pos",
		statusGrant: "REPLICA MONITOR",
		replica:     "REPLICA",
	}
	mySQLDialect = dialect{
		logReplicated: "--log-replica-updates",
		follow: "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '%s', SOURCE_PORT = %s, SOURCE_USER = 'root', " +
			"SOURCE_PASSWORD = '%s', SOURCE_CONNECT_RETRY = 1, SOURCE_RETRY_COUNT = 86400, SOURCE_AUTO_POSITION = 1, GET_SOURCE_PUBLIC_KEY = 1",
		delay:       "CHANGE REPLICATION SOURCE TO SOURCE_DELAY = %d",
		position:    "SELECT @@global.gtid_executed",
		reached:     "SELECT WAIT_FOR_EXECUTED_GTID_SET(?, 1) = 0",
		received:    "Retrieved_Gtid_Set",
		statusGrant: "REPLICATION CLIENT",
		replica:     "REPLICA",
	}
	oldMySQLDialect = dialect{
		logReplicated: mariaDBDialect.logReplicated,
		follow: "CHANGE MASTER TO MASTER_HOST = '%s', MASTER_PORT = %s, MASTER_USER = 'root', " +
			"MASTER_PASSWORD = '%s', MASTER_CONNECT_RETRY = 1, MASTER_AUTO_POSITION = 1",
		delay:       mariaDBDialect.delay,
		position:    mySQLDialect.position,
		reached:     mySQLDialect.reached,
		received:    mySQLDialect.received,
		statusGrant: mySQLDialect.statusGrant,
		replica:     "SLAVE",
	}
)

func (s *Server) dialect() *dialect {
	switch {
	case s.IsMySQL57():
		return &oldMySQLDialect
	case s.IsMySQL():
		return &mySQLDialect
	}
	return &mariaDBDialect
}

// ReplicaStatusPrivilege names the privilege that SHOW REPLICA STATUS needs here.
func (s *Server) ReplicaStatusPrivilege() string { return s.dialect().statusGrant }

// ReplicateFrom makes s a read-only replica of primary, which needs
// [Options.Binlog]. It returns once s has all that primary has ever committed,
// users included. A former primary can follow its promoted replica.
func (s *Server) ReplicateFrom(ctx context.Context, primary *Server) error {
	return s.ReplicateThrough(ctx, primary, primary.Addr)
}

// ReplicateThrough is [Server.ReplicateFrom] over a link to addr, such as a relay's.
func (s *Server) ReplicateThrough(ctx context.Context, primary *Server, addr string) error {
	var logging bool
	if err := primary.Admin.QueryRowContext(ctx, "SELECT @@log_bin").Scan(&logging); err != nil {
		return err
	}
	if !logging {
		return fmt.Errorf("cannot replicate from %s: start it with Options.Binlog", primary.Addr)
	}
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return err
	}
	if err := s.SetReadOnly(ctx, true); err != nil {
		return err
	}
	if err := s.reconfigure(ctx, fmt.Sprintf(s.dialect().follow, host, port, primary.rootPassword)); err != nil {
		return err
	}
	return s.CatchUp(ctx, primary)
}

// CatchUp waits until the replica s has applied what primary has committed so far.
func (s *Server) CatchUp(ctx context.Context, primary *Server) error {
	var position string
	if err := primary.Admin.QueryRowContext(ctx, s.dialect().position).Scan(&position); err != nil {
		return err
	}
	return s.awaitPosition(ctx, position)
}

func (s *Server) awaitPosition(ctx context.Context, position string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return poll(ctx, "the replica to catch up", func() (reached bool, err error) {
		if err := s.Admin.QueryRowContext(ctx, s.dialect().reached, position).Scan(&reached); err != nil {
			return false, fmt.Errorf("wait for the replica to catch up: %w\n%s", err, s.box.logTail())
		}
		return reached, nil
	})
}

// StopReplication pauses a replica, whose lag then reads as NULL.
func (s *Server) StopReplication(ctx context.Context) error {
	return s.exec(ctx, "STOP "+s.dialect().replica)
}

// StartReplication undoes [Server.StopReplication].
func (s *Server) StartReplication(ctx context.Context) error {
	return s.exec(ctx, "START "+s.dialect().replica)
}

// DelayReplication has a replica apply each commit d late, in whole seconds.
// Its lag grows only while a commit is waiting.
func (s *Server) DelayReplication(ctx context.Context, d time.Duration) error {
	return s.reconfigure(ctx, fmt.Sprintf(s.dialect().delay, int(d.Seconds())))
}

// Promote ends replication and makes s writable. Call [Server.CatchUp] first to lose nothing.
func (s *Server) Promote(ctx context.Context) error {
	if err := s.exec(ctx, fmt.Sprintf("STOP %[1]s; RESET %[1]s ALL", s.dialect().replica)); err != nil {
		return err
	}
	return s.SetReadOnly(ctx, false)
}

// SetReadOnly sets read_only, which stops all but root from writing. It survives a restart.
func (s *Server) SetReadOnly(ctx context.Context, on bool) error {
	s.readOnly.Store(on)
	return s.exec(ctx, fmt.Sprint("SET GLOBAL read_only = ", on))
}

func (s *Server) reconfigure(ctx context.Context, change string) error {
	return s.exec(ctx, fmt.Sprintf("STOP %[1]s; %[2]s; START %[1]s", s.dialect().replica, change))
}

func (s *Server) exec(ctx context.Context, statements string) error {
	if _, err := s.Admin.ExecContext(ctx, statements); err != nil {
		return fmt.Errorf("%s: %w", statements, err)
	}
	return nil
}

// SemiSyncFlags returns the flags with which a server like s can be a semi-synchronous
// replica at once, and a primary after [Server.RequireAcknowledgement].
func (s *Server) SemiSyncFlags() []string {
	source, replica := s.semiSyncWords()
	flags := []string{"--rpl-semi-sync-" + replica + "-enabled=ON", "--rpl-semi-sync-" + source + "-timeout=3600000"}
	if s.IsMySQL() {
		flags = append(flags, "--plugin-load-add=semisync_"+source+".so", "--plugin-load-add=semisync_"+replica+".so")
	}
	return flags
}

func (s *Server) semiSyncWords() (source, replica string) {
	if s.IsMySQL() && !s.IsMySQL57() {
		return "source", "replica"
	}
	return "master", "slave"
}

// RequireAcknowledgement has each later commit wait until a replica has received it.
func (s *Server) RequireAcknowledgement(ctx context.Context) error {
	source, _ := s.semiSyncWords()
	return s.exec(ctx, "SET GLOBAL rpl_semi_sync_"+source+"_enabled = ON")
}

// ApplyReceived waits until the replica s has applied all that it has received, as before a promotion.
func (s *Server) ApplyReceived(ctx context.Context) error {
	rows, err := s.Admin.QueryContext(ctx, "SHOW "+s.dialect().replica+" STATUS")
	if err != nil {
		return err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return err
	}
	var position string
	values := make([]any, len(columns))
	for i, column := range columns {
		values[i] = new(sql.RawBytes)
		if column == s.dialect().received {
			values[i] = &position
		}
	}
	if !rows.Next() {
		return fmt.Errorf("%s is no replica", s.Addr)
	}
	if err := errors.Join(rows.Scan(values...), rows.Close()); err != nil {
		return err
	}
	return s.awaitPosition(ctx, position)
}
