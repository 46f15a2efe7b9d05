#!/bin/sh
# Builds bin/caelus, or with the argument caelus-fleet that command. An interrupted go build
# leaves its work files behind, so they go in a directory that is removed however the build ends.
set -eu
cd "$(dirname "$0")/.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' HUP INT TERM
command=${1:-caelus} module=.
[ "$command" = caelus ] || module=caelusetcd
TMPDIR=$work GOTMPDIR=$work go build -C "$module" -o "$PWD/bin/$command" "./cmd/$command"
