#!/bin/sh
# Builds bin/caelus. An interrupted go build leaves its work files behind, so
# they go in a directory that is removed however the build ends.
set -eu
cd "$(dirname "$0")/.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' HUP INT TERM
TMPDIR=$work GOTMPDIR=$work go build -o bin/caelus ./cmd/caelus
