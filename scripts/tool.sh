#!/bin/sh
# Prints the path of a test tool, and installs it first if need be:
#
#   tool.sh mysqld VERSION          from conda-forge, through micromamba
#   tool.sh mysqldump VERSION       likewise
#   tool.sh golangci-lint VERSION   likewise
#   tool.sh etcd VERSION            likewise; without micromamba, the version that Debian or Homebrew has
#   tool.sh vtcombo VERSION         built from Vitess's Go module, which takes minutes
#
# Tools are kept outside the checkout, in CAELUS_TOOLS.
set -eu

fail() {
	echo "$*" >&2
	exit 1
}

from_conda() {
	command -v micromamba >/dev/null || fail "micromamba was not found: install it, so that $program can come from conda-forge"
	micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$1=$version"
}

# Debian's package is only unpacked, since installing it would start a service.
fetch_etcd() (
	if command -v micromamba >/dev/null; then
		from_conda etcd
		exit
	fi
	mkdir -p "$prefix/bin"
	cd "$prefix"
	if command -v apt-get >/dev/null; then
		mkdir -p lists/partial
		apt-get -qq -o Dir::State::Lists="$prefix/lists" -o Dir::Cache="$prefix" update
		apt-get -qq -o Dir::State::Lists="$prefix/lists" -o Dir::Cache="$prefix" download etcd-server
		dpkg-deb --extract etcd-server_*.deb package
		mv package/usr/bin/etcd bin/
		rm -rf lists package ./*.deb ./*.bin
	elif command -v brew >/dev/null; then
		brew install etcd
		ln -s "$(brew --prefix etcd)/bin/etcd" bin/
	else
		fail "etcd was not found: install it, or set CAELUS_ETCD to its path"
	fi
)

# Vitess is a test's backdrop, so it is built without optimisation, which is much quicker.
build_vitess() (
	mkdir -p "$prefix/src"
	cd "$prefix/src"
	go mod init vitess
	go get "vitess.io/vitess/go/cmd/vtcombo@v$version"
	CGO_ENABLED=0 go build -gcflags='all=-N -l' -ldflags='-s -w' -o "$prefix/bin/vtcombo" vitess.io/vitess/go/cmd/vtcombo
)

[ $# -eq 2 ] || fail "usage: $0 mysqld|mysqldump|golangci-lint|etcd|vtcombo VERSION"
program=$1 version=$2
case $program:$version in
mysqld:5.*) name=mysql install="from_conda mysql" ;;
mysqld:*) name=mysql install="from_conda mysql-server" ;;
mysqldump:*) name=mysql-client install="from_conda mysql-client" ;;
etcd:*) name=etcd install=fetch_etcd ;;
golangci-lint:*) name=golangci-lint install="from_conda golangci-lint" ;;
vtcombo:*) name=vitess install=build_vitess ;;
*) fail "$0 does not know $program" ;;
esac
prefix=${CAELUS_TOOLS:-${XDG_CACHE_HOME:-${HOME:-/tmp}/.cache}/caelus}/$name-$version

# The marker is written last, so an interrupted install is done again.
if [ ! -e "$prefix/installed" ]; then
	echo "Installing $program $version into $prefix" >&2
	rm -rf "$prefix"
	$install >&2
	touch "$prefix/installed"
fi
echo "$prefix/bin/$program"
