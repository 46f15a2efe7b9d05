package route

// Disturbance returns a function, safe for any goroutine, that reports whether a pause or an update
// may be waiting for a lease that is now held in a schema on a host.
func (t *Target) Disturbance(host, schema string) func() bool {
	d := t.directory
	if d == nil {
		return func() bool { return false }
	}
	table := d.Table()
	return func() bool {
		all := d.pauses.Load()
		return d.Table() != table || all != nil && ((*all)[pauseKey{schema: schema}] != nil || (*all)[pauseKey{schema, host}] != nil)
	}
}
