package config

import "github.com/caelus/caelus/internal/placement"

// Place is [placement.Place].
type Place = placement.Place

// MaxSchemas is [placement.MaxSchemas].
const MaxSchemas = placement.MaxSchemas

// These are package placement's.
var (
	ErrUnknownSchema   = placement.ErrUnknownSchema
	ErrAmbiguousSchema = placement.ErrAmbiguousSchema
	CheckSchemaName    = placement.CheckSchemaName
	IsSystemSchema     = placement.IsSystemSchema
	Escape             = placement.Escape
	Compact            = placement.Compact
	Matcher            = placement.Matcher
	Unmatched          = placement.Unmatched
)
