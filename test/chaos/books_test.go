package chaos

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/caelus/caelus/test/harness"
)

// An entry is one side of a transfer. Its table has no unique key, so that a
// statement that ran twice shows.
type entry struct {
	transfer, account, amount int
	home                      string // the schema that the caller meant
	inBalance                 bool
}

// A book is one server's copy of one schema.
type book struct {
	shard    int
	stale    bool // the schema has moved away from this server, or never lived there
	balances [accounts]int
	entries  []entry
}

// openBooks creates every schema, wherever it lives, so that a statement in the
// wrong place succeeds and is found.
func openBooks(n *node) error {
	var b strings.Builder
	fmt.Fprintf(&b, "CREATE USER %[1]s IDENTIFIED BY 'pw'; GRANT SELECT, INSERT, UPDATE, %[2]s ON *.* TO %[1]s;", user, n.ReplicaStatusPrivilege())
	for shard := range shards {
		fmt.Fprintf(&b, `CREATE DATABASE %[1]s;
			CREATE TABLE %[1]s.accounts (id INT PRIMARY KEY, balance INT, home VARCHAR(16));
			CREATE TABLE %[1]s.entries (transfer INT, account INT, amount INT, home VARCHAR(16), in_balance BOOL, KEY (transfer));
			%[2]s;`, schemaOf(shard), book{shard: shard}.insertAccounts())
	}
	_, err := n.Admin.Exec(b.String())
	return err
}

func (b book) insertAccounts() string {
	var values []string
	for id, balance := range b.balances {
		values = append(values, fmt.Sprintf("(%d, %d, '%s')", id, balance, schemaOf(b.shard)))
	}
	return fmt.Sprintf("INSERT INTO %s.accounts VALUES %s", schemaOf(b.shard), strings.Join(values, ","))
}

// readBook reads one snapshot, since a transfer of unknown outcome may still commit meanwhile.
func readBook(ctx context.Context, n *node, shard int) (book, error) {
	b := book{shard: shard}
	tx, err := n.Admin.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
	if err != nil {
		return b, err
	}
	defer tx.Rollback()
	for id := range b.balances {
		if err := tx.QueryRow("SELECT balance FROM "+schemaOf(shard)+".accounts WHERE id = ?", id).Scan(&b.balances[id]); err != nil {
			return b, err
		}
	}
	rows, err := tx.Query("SELECT * FROM " + schemaOf(shard) + ".entries")
	if err != nil {
		return b, err
	}
	defer rows.Close()
	for err == nil && rows.Next() {
		var e entry
		err = rows.Scan(&e.transfer, &e.account, &e.amount, &e.home, &e.inBalance)
		b.entries = append(b.entries, e)
	}
	return b, errors.Join(err, rows.Err())
}

func copyBook(ctx context.Context, from *node, to *sql.Conn, shard int) error {
	b, err := readBook(ctx, from, shard)
	if err != nil {
		return err
	}
	schema := schemaOf(shard)
	statements := []string{"DELETE FROM " + schema + ".entries", "DELETE FROM " + schema + ".accounts", b.insertAccounts()}
	for chunk := range slices.Chunk(b.entries, 5000) {
		var values []string
		for _, e := range chunk {
			values = append(values, fmt.Sprintf("(%d, %d, %d, '%s', %t)", e.transfer, e.account, e.amount, e.home, e.inBalance))
		}
		statements = append(statements, "INSERT INTO "+schema+".entries VALUES "+strings.Join(values, ","))
	}
	for _, statement := range statements {
		if _, err := to.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

func (f *fleet) readBooks() (books []book) {
	for shard, home := range f.homes() {
		for host := range 2 {
			b := harness.Must(readBook(f.t.Context(), f.server(host), shard))(f.t)
			b.stale = host != home
			books = append(books, b)
		}
	}
	return books
}
