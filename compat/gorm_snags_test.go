package compat

import (
	"errors"
	"strings"
	"testing"

	gormmysql "gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

func TestGORMsVersionQueryHasNoRoute(t *testing.T) {
	f := newFleet(t)
	_, err := gorm.Open(gormmysql.New(gormmysql.Config{Conn: f.routed}), gormConfig(false))
	harness.WantError(t, err, caelus.ErrNoRoute)
}

func TestGORMWithoutTheVersionTakesMariaDBForMySQL(t *testing.T) {
	f := newFleet(t)
	f.autoMigrate()
	orm := harness.Must(RoutedGORM(f.routed, false, gormConfig(false)))(t).WithContext(routed.context(t, 1))
	err := orm.Clauses(clause.Locking{Strength: clause.LockingStrengthShare}).Find(&[]Order{}).Error
	if f.Server.IsMySQL() {
		harness.Check(t, err)
	} else if harness.Number(err) != errSyntax {
		t.Errorf("FOR SHARE gave %v; want a syntax error", err)
	}
}

func TestGORMSessionVariablesNeedAPinnedConnection(t *testing.T) {
	eachGORM(t, func(t *testing.T, f *fleet, w way, orms []*gorm.DB) {
		f.autoMigrate()
		ctx := w.context(t, 1)
		orphan := func(item string) func(*gorm.DB) error {
			return func(orm *gorm.DB) error { return orm.Create(&Order{CustomerID: 1, Item: item}).Error }
		}
		orm := orms[1].WithContext(ctx)

		harness.Check(t, orm.Exec("SET foreign_key_checks = 0").Error)
		harness.WantError(t, orphan("unpinned")(orm), caelus.ErrSessionState)

		harness.Check(t, WithoutForeignKeys(ctx, orm, func(conn *gorm.DB) error {
			return errors.Join(orphan("pinned")(conn), conn.AutoMigrate(&notedOrder{}), orphan("still pinned")(conn))
		}))
		harness.WantError(t, orphan("afterwards")(orm), gorm.ErrForeignKeyViolated)
		f.wantColumn(1, "SELECT item FROM %s.orders ORDER BY id", "pinned", "still pinned")
	})
}

// The migrator drops the errors of its own look-ups, the pool's among them.
func TestALostSETIsLoggedThoughGORMsMigratorDropsTheError(t *testing.T) {
	var log harness.Log
	f := newFleet(t, func(cfg *caelus.Config) { cfg.Logger = log.Logger() })
	orm := openGORM(f, shard, false)[1]
	harness.Check(t, orm.Exec("SET default_storage_engine = MyISAM").Error)
	harness.Check(t, orm.AutoMigrate(&Customer{}))
	if !strings.Contains(log.String(), "SET default_storage_engine") {
		t.Errorf("the log does not name the statement: %q", log.String())
	}
}

func TestGORMsDropTablePinsItsOwnConnection(t *testing.T) {
	f := newFleet(t)
	f.autoMigrate()
	orm := openGORM(f, routed, false)[0].WithContext(routed.context(t, 1))
	drop := func(orm *gorm.DB) error { return orm.Migrator().DropTable("customers") }

	harness.WantError(t, orm.Connection(drop), gorm.ErrInvalidDB)
	harness.Check(t, drop(orm))
	f.wantTables(1, "orders")
	harness.Want(routed.context(t, 1), t, f.routed, "1", "SELECT @@foreign_key_checks")
}

func TestGORMPreparesASavepointThatIsWrittenByHand(t *testing.T) {
	f := newFleet(t)
	byHand := func(tx *gorm.DB) error { return tx.Exec("SAVEPOINT s").Error }
	stock := harness.Must(gorm.Open(gormmysql.New(gormmysql.Config{Conn: harness.Open(t, "mysql", f.DSN(f.Schemas[1]))}), gormConfig(true)))(t)
	orm := openGORM(f, routed, true)[0].WithContext(routed.context(t, 1))

	want := 0
	if f.Server.IsMySQL() {
		want = errCannotPrepare
	}
	for name, orm := range map[string]*gorm.DB{"the stock driver": stock, "Caelus": orm} {
		if err := orm.Transaction(byHand); harness.Number(err) != want || (err == nil) != (want == 0) {
			t.Errorf("%s gave %v; want error number %d", name, err, want)
		}
	}
	harness.Check(t, orm.Transaction(func(tx *gorm.DB) error { return tx.SavePoint("s").RollbackTo("s").Error }))
}

// With PrepareStmt, a transaction waits for whoever is preparing its statement, who
// may be waiting for the transaction's connection. A routed Prepare needs none.
func TestGORMsPrepareStmtCanDeadlockAFullPoolUnlessRouted(t *testing.T) {
	for w, want := range map[way]error{routed: nil, shard: caelus.ErrAcquireTimeout} {
		t.Run(string(w), func(t *testing.T) {
			f := newFleet(t)
			orm := openGORM(f, w, true)[1].WithContext(w.context(t, 1))
			f.limit(1, want)
			read := func(orm *gorm.DB) error { return orm.Raw(harness.ReadWho, 1).Scan(new(string)).Error }

			tx := orm.Begin()
			outside := make(chan error)
			go func() { outside <- read(orm) }()
			dbtest.Eventually(t, "the call outside waits", func() bool { s := f.stats(); return s.Waiting > 0 || s.Timeouts > 0 })
			inside := read(tx)
			harness.Check(t, tx.Rollback().Error)
			harness.WantError(t, errors.Join(inside, <-outside), want)
		})
	}
}
