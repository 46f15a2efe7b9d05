//go:build go1.27

package server

import "database/sql/driver"

var _ driver.RowsColumnScanner = (*Rows)(nil)

// NextRow reads a row for ScanColumn.
func (r *Rows) NextRow() error {
	if r.conn == nil {
		return r.err
	}
	return r.advanced(r.driverRows.(driver.RowsColumnScanner).NextRow())
}

// ScanColumn has the driver convert a column of the current row.
func (r *Rows) ScanColumn(ctx driver.ScanContext, index int, dest any) error {
	return r.driverRows.(driver.RowsColumnScanner).ScanColumn(ctx, index, dest)
}
