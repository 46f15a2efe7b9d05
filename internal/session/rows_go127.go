//go:build go1.27

package session

import "database/sql/driver"

var _ driver.RowsColumnScanner = (*Rows)(nil)

// NextRow reads a row for ScanColumn.
func (r *Rows) NextRow() error {
	if r.session == nil {
		return r.err
	}
	return r.counted(r.Rows.(driver.RowsColumnScanner).NextRow())
}

// ScanColumn has the driver convert a column of the current row.
func (r *Rows) ScanColumn(ctx driver.ScanContext, index int, dest any) error {
	return r.Rows.(driver.RowsColumnScanner).ScanColumn(ctx, index, dest)
}
