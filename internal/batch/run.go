package batch

import (
	"io"

	"github.com/caelus/caelus/internal/dialect"
	"github.com/caelus/caelus/internal/transport"
)

// Run sends the script behind whatever has boarded, and gives the batch its results. It
// returns how many of the steps were answered, of which the last has the error, if that is the server's.
func (s *Script) Run(conn *transport.Conn, b *Batch) (answered int, err error) {
	rows, err := conn.Query(nil, s.Text, nil)
	for err == nil && len(rows.Columns()) > 0 {
		step := s.Steps[min(conn.Answered(), len(s.Steps))-1]
		if step.Kind == Execute && b.Statements[step.Index].WantsRow {
			st := b.Statements[step.Index]
			err = st.TakeRow(rows)
			if err != nil && dialect.Number(err) == 0 && !conn.Lost(err) {
				st.RowErr, err = err, nil // a value that the driver cannot convert
			}
		}
		if err == nil {
			err = rows.NextResultSet()
		}
	}
	if err == io.EOF { //nolint:errorlint // a lost connection may wrap an EOF
		err = nil
	}
	affected, ids := conn.Results().AllRowsAffected(), conn.Results().AllLastInsertIds()
	if len(affected) > len(s.Steps) || err == nil && len(affected) < len(s.Steps) {
		conn.Abort()
		return 0, io.ErrUnexpectedEOF
	}
	for i, step := range s.Steps[:len(affected)] {
		if step.Kind == Execute {
			b.Statements[step.Index].Affected, b.Statements[step.Index].InsertID = affected[i], ids[i]
		}
	}
	return len(affected), err
}
