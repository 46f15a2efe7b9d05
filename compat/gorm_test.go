package compat

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	gormmysql "gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/logger"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/test/harness"
)

type Customer struct {
	ID     int64
	Visits int
	Orders []Order
}

type Order struct {
	ID         int64
	CustomerID int64  `gorm:"uniqueIndex:once"`
	Item       string `gorm:"uniqueIndex:once;size:64"`
	CreatedAt  time.Time
}

// notedOrder is a later version of Order.
type notedOrder struct {
	Order
	Note string `gorm:"size:32;index"`
}

func (notedOrder) TableName() string { return "orders" }

func gormConfig(prepare bool) *gorm.Config {
	return &gorm.Config{PrepareStmt: prepare, TranslateError: true, Logger: logger.Discard}
}

// openGORM returns each shard's GORM, opened as the recipe says for that way.
func openGORM(f *fleet, w way, prepare bool) []*gorm.DB {
	if w == dropIn {
		orms := make([]*gorm.DB, shards)
		for i := range orms {
			orms[i] = harness.Must(DropInGORM(f.dropInDSN(i), gormConfig(prepare)))(f.t)
			f.t.Cleanup(func() { harness.Check(f.t, harness.Must(orms[i].DB())(f.t).Close()) })
		}
		return orms
	}
	return perShard(f, w, func(db *sql.DB) *gorm.DB {
		if w == routed {
			return harness.Must(RoutedGORM(db, !f.Server.IsMySQL(), gormConfig(prepare)))(f.t)
		}
		return harness.Must(gorm.Open(gormmysql.New(gormmysql.Config{Conn: db}), gormConfig(prepare)))(f.t)
	})
}

func eachGORM(t *testing.T, test func(*testing.T, *fleet, way, []*gorm.DB)) {
	for _, prepare := range []bool{false, true} {
		t.Run(fmt.Sprint("PrepareStmt=", prepare), func(t *testing.T) {
			eachWay(t, func(t *testing.T, f *fleet, w way) { test(t, f, w, openGORM(f, w, prepare)) })
		})
	}
}

func (f *fleet) autoMigrate() {
	f.t.Helper()
	harness.Check(f.t, AutoMigrate(f.t.Context(), f.pool, &Customer{}, &Order{}))
}

func TestGORMKeepsEachCustomerOnItsShard(t *testing.T) {
	eachGORM(t, func(t *testing.T, f *fleet, w way, orms []*gorm.DB) {
		f.autoMigrate()
		want := append([]string{"first"}, numbered("outer", "inner", "after")...)
		eachCustomer(t, w, orms, func(ctx context.Context, orm *gorm.DB, customer int64) error {
			return orm.WithContext(ctx).Create(&Customer{ID: customer, Orders: []Order{{Item: "first"}}}).Error
		})
		// One at a time: see TestGORMsPrepareStmtCanDeadlockAFullPoolUnlessRouted.
		for customer := int64(1); customer <= shards; customer++ {
			harness.Check(t, readBack(orms[customer%shards].WithContext(w.context(t, customer)), customer, 0, want[:1]))
		}
		eachCustomer(t, w, orms, func(ctx context.Context, orm *gorm.DB, customer int64) error {
			orm = orm.WithContext(ctx)
			for round := range rounds {
				if err := errors.Join(nestedTransactions(orm, customer, round), translatedErrors(orm, customer)); err != nil {
					return err
				}
			}
			return readBack(orm, customer, rounds, want)
		})
		f.wantOrders(want)
	})
}

var errUndo = errors.New("undo")

func nestedTransactions(orm *gorm.DB, customer int64, round int) error {
	add := func(tx *gorm.DB, name string) error {
		return tx.Create(&Order{CustomerID: customer, Item: fmt.Sprint(name, round)}).Error
	}
	nested := func(tx *gorm.DB, name string) error {
		return tx.Transaction(func(tx *gorm.DB) error { return add(tx, name) })
	}
	// Rolling back to a savepoint leaves gap locks on MySQL, on which two such
	// transactions in one table deadlock under any driver. So they take turns.
	turn := func(tx *gorm.DB) error { return tx.Exec("UPDATE t SET v = v + 1 WHERE id = 1").Error }
	undone := func(tx *gorm.DB) error {
		err := tx.Transaction(func(tx *gorm.DB) error {
			return cmp.Or(turn(tx), add(tx, "undone"), nested(tx, "undone-inner"), errUndo)
		})
		if !errors.Is(err, errUndo) {
			return fmt.Errorf("a transaction to undo gave %w", err)
		}
		return nil
	}
	committed := orm.Transaction(func(tx *gorm.DB) error {
		var c Customer
		return cmp.Or(
			turn(tx),
			tx.Clauses(clause.Locking{Strength: clause.LockingStrengthShare}).Take(&c, customer).Error,
			tx.Model(&c).Update("visits", c.Visits+1).Error,
			add(tx, "outer"), nested(tx, "inner"), undone(tx), add(tx, "after"))
	})
	return cmp.Or(committed, undone(orm))
}

func translatedErrors(orm *gorm.DB, customer int64) error {
	if err := orm.Create(&Customer{ID: customer}).Error; !errors.Is(err, gorm.ErrDuplicatedKey) {
		return fmt.Errorf("a duplicate gave %w", err)
	}
	// The next customer exists, but on another shard.
	if err := orm.Create(&Order{CustomerID: customer + 1}).Error; !errors.Is(err, gorm.ErrForeignKeyViolated) {
		return fmt.Errorf("an order for another shard's customer gave %w", err)
	}
	if err := orm.First(&Customer{}, customer+1).Error; !errors.Is(err, gorm.ErrRecordNotFound) {
		return fmt.Errorf("reading another shard's customer gave %w", err)
	}
	return nil
}

func readBack(orm *gorm.DB, customer int64, visits int, want []string) error {
	var c Customer
	if err := orm.Preload("Orders", func(q *gorm.DB) *gorm.DB { return q.Order("id") }).First(&c, customer).Error; err != nil {
		return err
	}
	if c.Visits != visits {
		return fmt.Errorf("%d visits; want %d", c.Visits, visits)
	}
	var items []string
	for _, order := range c.Orders {
		items = append(items, order.Item)
	}
	return sameItems(items, want)
}

// Each shard is taken to a different stage, so a statement that strays shows.
func TestGORMsMigratorChangesOnlyItsOwnShard(t *testing.T) {
	eachGORM(t, func(t *testing.T, f *fleet, w way, orms []*gorm.DB) {
		if w == routed { // the migrator writes to its GORM's cache of models, without a lock
			for i, orm := range orms {
				orms[i] = openGORM(f, routed, orm.PrepareStmt)[0]
			}
		}
		stages := []func(gorm.Migrator) error{
			func(m gorm.Migrator) error { return m.AutoMigrate(&Customer{}, &Order{}) },
			func(m gorm.Migrator) error { return m.AutoMigrate(&notedOrder{}) },
			// An order's foreign key forbids this, but for the migrator's session variable.
			func(m gorm.Migrator) error { return m.DropTable("customers") },
		}
		harness.Parallel(shards, func(i int) {
			for n, stage := range stages[:i] {
				if err := stage(orms[i].WithContext(w.context(t, int64(i))).Migrator()); err != nil {
					t.Errorf("shard %d, stage %d: %v", i, n, err)
				}
			}
		})
		f.wantTables(0)
		f.wantTables(1, "customers", "orders")
		f.wantTables(2, "customers", "orders")
		f.wantTables(3, "orders")
		const note = "SELECT column_name FROM information_schema.columns WHERE table_schema = '%s' AND column_name = 'note'"
		f.wantColumn(1, note)
		f.wantColumn(2, note, "note")
	})
}

func TestAutoMigrateSendsNoDDLTheSecondTime(t *testing.T) {
	f := newFleet(t)
	f.autoMigrate()
	f.Relay.Record()
	f.autoMigrate()
	for _, c := range f.Relay.Commands() {
		if strings.HasPrefix(c.Text, "CREATE") || strings.HasPrefix(c.Text, "ALTER") {
			t.Errorf("sent %s", c.Text)
		}
	}
	for i := range shards {
		f.wantTables(i, "customers", "orders")
	}
	wantNoneBorrowed(t, f.pool)
}

func TestGORMCallsOffTheirRouteRunNothing(t *testing.T) {
	f := newFleet(t)
	f.autoMigrate()
	for _, prepare := range []bool{false, true} {
		orm := openGORM(f, routed, prepare)[0]
		harness.WantError(t, orm.Create(&Customer{ID: 1}).Error, caelus.ErrNoRoute)
		harness.WantError(t, orm.First(&Customer{}).Error, caelus.ErrNoRoute)
		harness.Check(t, orm.WithContext(routed.context(t, 1)).Transaction(func(tx *gorm.DB) error {
			harness.WantError(t, tx.WithContext(routed.context(t, 2)).Create(&Customer{ID: 2}).Error, caelus.ErrRouteConflict)
			return nil
		}))
	}
	for i := range shards {
		f.wantColumn(i, "SELECT id FROM %s.customers")
	}
}
