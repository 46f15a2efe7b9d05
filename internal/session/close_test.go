package session

import (
	"runtime"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus/internal/testdb/dbtest"
)

// The watch is down for a moment during a ping, and an abort then closes nothing.
func TestCloseEndsASessionThatWasAbortedWhileUnwatched(t *testing.T) {
	r := dbtest.New(t, 0)
	login, err := mysql.ParseDSN(r.DSN(""))
	if err != nil {
		t.Fatal(err)
	}
	s, err := Dial(t.Context(), Options{Driver: login})
	if err != nil {
		t.Fatal(err)
	}
	if err := s.watched.Close(); err != nil {
		t.Fatal(err)
	}
	s.Abort()
	s.Close()
	dbtest.Eventually(t, "the server's thread ends", func() bool { return r.Threads() == 0 })
	runtime.KeepAlive(s) // or the garbage collector would close the socket
}

func TestMain(m *testing.M) { dbtest.Main(m) }
