// Package orders is what sqlc generates from schema.sql and queries.sql.
// Run go generate in the parent directory after changing either.
package orders
