#!/bin/sh
# Runs test/matrix, with its clusters and proxies, and the core suites on each server
# that Caelus supports. MYSQL_VERSIONS narrows the list, and VITESS=1 adds Vitess.
set -eu
cd "$(dirname "$0")/.."

vitess_version=0.24.4
vitess_mysql=8.4.2 # the version that this Vitess expects beneath it
failed=

# run NAME MYSQLD ARGUMENTS...
run() {
	name=$1 mysqld=$2
	shift 2
	echo "Testing on $name"
	CAELUS_CLUSTERS=1 CAELUS_MYSQLD=$mysqld go test -race -count=1 -p 1 -timeout 30m "$@" || failed="$failed, $name"
}

set -- ./test/matrix ./test/sharing ./test/sessions ./test/flights ./test/fleet ./test/tenants ./internal/check
run MariaDB "" "$@"
for version in ${MYSQL_VERSIONS-5.7.20 8.0.33 8.4.2 9.6.0}; do
	mysqld=$(scripts/tool.sh mysqld "$version")
	run "MySQL $version" "$mysqld" "$@"
done
if [ -n "${VITESS:-}" ]; then
	mysqld=$(scripts/tool.sh mysqld $vitess_mysql)
	CAELUS_VTCOMBO=$(scripts/tool.sh vtcombo $vitess_version)
	export CAELUS_VTCOMBO
	run Vitess "$mysqld" -run Vitess ./test/matrix
fi

if [ -n "$failed" ]; then
	echo "Failed on ${failed#, }" >&2
	exit 1
fi
echo "Passed on every server"
