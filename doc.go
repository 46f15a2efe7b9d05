// Package caelus is one MySQL connection pool for a whole fleet of schemas and
// hosts, behind a plain *sql.DB.
//
// Any connection serves any schema on its host, so a host has one budget of
// connections however many schemas it holds. A statement never runs in the wrong
// schema, in another borrower's transaction, or twice.
//
// There are three ways in:
//
//   - sql.Open("caelus", dsn) takes a DSN of github.com/go-sql-driver/mysql.
//     Handles whose DSNs differ only in their schema share one pool. [NewConnector]
//     does the same for a *mysql.Config.
//   - [Open] and [Pool.OpenDB] put a fleet behind one handle, routed by
//     [WithShard], [WithIntKey], [WithStringKey] or [WithSchema].
//   - [Pool.Shard] and [Pool.Schema] give one schema, as a *sql.DB or natively.
//
// On any of them, a [Batch] sends a whole transaction in one round trip. [InTx] repeats a
// transaction after a deadlock, and [SafeToRetry] says whether other failed work may be repeated.
//
// The guide is at https://github.com/caelus/caelus/blob/main/docs/guide.md.
package caelus
