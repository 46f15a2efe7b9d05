package config

import "time"

// MaxSchemas is the most names and patterns that the hosts may list between
// them once their ranges are expanded, and also the most shards.
const MaxSchemas = 1_000_000

const (
	maxFileSize     = 16 << 20 // as saved, and again with aliases and variables written out
	maxHosts        = 10_000
	maxSchemaName   = 64  // characters, as on the servers
	maxHostName     = 255 // bytes
	maxDSNSize      = 64 << 10
	maxPasswordSize = 64 << 10
	maxCount        = 100_000 // the servers' own ceiling for max_connections

	// The YAML parser spends some 200 bytes on each value before it can be
	// counted. This bounds that from the raw text, and leaves room for the most
	// schemas and the most shards, each written out.
	maxSeparators = 2_500_000

	// Anything shorter is a number whose unit was forgotten.
	minDuration = time.Millisecond
	// Leaves room to add jitter and a clock reading without overflow.
	maxDuration = 365 * 24 * time.Hour
)
