package page

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelushttp"
	"github.com/caelus/caelus/internal/testdb/dbtest"
	"github.com/caelus/caelus/test/harness"
)

const (
	statement = "SELECT total FROM orders WHERE id = ?"
	secondRow = "#holders li:nth-child(2)"
)

func holding(id uint64, seconds time.Duration, sql string) caelus.Holder {
	return caelus.Holder{ServerID: caelus.ServerID{Host: "db1"}, ConnectionID: id, Schema: "orders", Held: seconds * time.Second, SQL: sql}
}

// browseHolders shows three holders, of which the second runs statement.
func browseHolders(t *testing.T) (*tab, *harness.Scene) {
	s := &harness.Scene{Held: []caelus.Holder{holding(1, 9, "DO ?"), holding(2, 5, statement), holding(3, 1, "DELETE FROM carts")}}
	return browse(t, caelushttp.Handler(s)), s
}

func (b *tab) selection() string { return eval[string](b, `getSelection().toString().trim()`) }

func TestCopyTakesThatRowsStatementByKeyboardThoughTheRowsMove(t *testing.T) {
	b, s := browseHolders(t)
	b.until("Tab to reach the button", func() bool {
		b.press(kb.Tab)
		return eval[string](b, `document.activeElement.ariaLabel ?? ""`) == "Copy: SQL of connection #2"
	})
	s.Hold(holding(7, 90, "DO ?"), holding(8, 80, "DO ?"), holding(2, 7, statement))
	b.shows("#holders li", "#7")
	b.press(kb.Enter)
	b.shows("#announcement", "^Copied: SQL of connection #2$")
	if got := b.clipboard(); got != statement {
		t.Errorf("copied %q", got)
	}
}

func TestCopyWorksOnPlainHTTPAndTheRowUnderThePointerHoldsStill(t *testing.T) {
	b, s := browseHolders(t)
	eval[chromedp.Void](b, `delete Navigator.prototype.clipboard; $("#holders").scrollIntoView()`)
	x, y := b.middle(secondRow+" .copy", 10)
	b.point(x, y)
	s.Hold(holding(7, 90, "DO ?"), holding(8, 80, "DO ?"))
	b.shows("#held", "^2 borrowed, held still")
	b.shows(secondRow, "^– ended orders db1 #2 ")
	b.do(chromedp.MouseClickXY(x, y))
	b.shows("#announcement", "^Copied")
	b.shows("#holders", "^90 s .* #7 .* #8 .* Ended, .* #2 ") // with the pointer still there
	if got := b.clipboard(); got != statement {
		t.Errorf("copied %q", got)
	}
}

func TestATripleClickSelectsOneStatementWhichLeavesTheRankingWhenItEnds(t *testing.T) {
	b, s := browseHolders(t)
	b.click(secondRow+" code", 3)
	if got := b.selection(); got != statement {
		t.Fatalf("selected %q", got)
	}
	var others []caelus.Holder
	for id := range uint64(20) {
		others = append(others, holding(100+id, 2, "DO ?"))
	}
	s.Hold(others...)
	b.shows("#holders", `^2 s holding orders db1 #100 .* #119 DO \? Copy More Ended, and kept while you read – ended orders db1 #2 SELECT [^#]*$`)
	if got := b.selection(); got != statement || !b.inView(".ended code") {
		t.Errorf("the selection is %q, or is out of view", got)
	}
	b.screenshot("ended")

	eval[chromedp.Void](b, `getSelection().empty()`)
	b.until("the ended row to go once it is left", func() bool { return b.count(".ended, .divider") == 0 })
}

func TestAnOpenRowIsKeptButIsNotMistakenForTheNextBorrower(t *testing.T) {
	b, s := browseHolders(t)
	b.click(secondRow+" .more", 1)
	b.point(1, 1)
	eval[chromedp.Void](b, `document.activeElement.blur()`)
	s.Hold(holding(2, 1, statement))
	b.shows("#holders", "^1 s holding orders db1 #2 .* More Ended, .* ended orders db1 #2 .* Less Connection 2 .* Set leak_threshold")
}

func TestTheTablesAndTheConditionOfALongStatementCanBeRead(t *testing.T) {
	r := dbtest.New(t, 1)
	pool, db := harness.Pool(t, quietConfig(r, 1))
	columns := "who"
	for i := range 300 {
		columns += fmt.Sprint(", who AS column_", i)
	}
	query := "SELECT " + columns + " FROM t WHERE id = ? AND who <> ?"
	tx := harness.Must(db.BeginTx(caelus.WithShard(t.Context(), 0), nil))(t)
	defer tx.Rollback()
	harness.Must(tx.Exec(query, 1, "secret"))(t)

	b := browse(t, caelushttp.Handler(pool))
	b.shows("#holders code", `^SELECT who, .{1,100} … FROM t WHERE id = \? AND who <> \?$`)
	b.click(".copy", 1)
	b.shows("#announcement", "^Copied")
	if got := b.clipboard(); got != query {
		t.Errorf("copied %d bytes of %d", len(got), len(query))
	}
	b.click(".more", 1)
	b.until("the whole statement", func() bool { return strings.Contains(b.text("#holders code"), query) })
}
