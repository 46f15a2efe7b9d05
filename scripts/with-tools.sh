#!/bin/sh
# Runs a command where it finds etcd, and MySQL's own mysqldump if CAELUS_MYSQLD
# names a mysqld. Those that are missing are installed first, by tool.sh.
set -eu
tool=$(dirname "$0")/tool.sh

CAELUS_ETCD=${CAELUS_ETCD:-$(command -v etcd || "$tool" etcd 3.4.16)}
export CAELUS_ETCD

if [ -n "${CAELUS_MYSQLD:-}" ]; then
	dump=$(dirname "$(command -v "$CAELUS_MYSQLD")")/mysqldump
	[ -x "$dump" ] || dump=$(command -v mysqldump || true)
	# MariaDB installs its own tool under that name too.
	if [ -z "$dump" ] || "$dump" --version | grep -q MariaDB; then
		dump=$("$tool" mysqldump 9.6.0)
	fi
	PATH=$(dirname "$dump"):$PATH
fi
exec "$@"
