#!/bin/sh
# Installs each named program (mariadb, mariadb-dump, galera, haproxy, chromium) unless it is already there.
set -eu

# Where packages put MariaDB and HAProxy, often off PATH. internal/testdb looks in the same places.
server_path=$PATH:/usr/sbin:/usr/bin:/opt/homebrew/opt/mariadb/bin:/usr/local/opt/mariadb/bin:/home/linuxbrew/.linuxbrew/opt/mariadb/bin

has() { command -v "$1" >/dev/null 2>&1; }

fail() {
	echo "$*" >&2
	exit 1
}

has_mariadb() (
	PATH=$server_path
	has mariadbd && has mariadb-install-db
)

has_galera() {
	for prefix in /usr /opt/homebrew/opt/mariadb /usr/local/opt/mariadb; do
		[ ! -e "$prefix/lib/galera/libgalera_smm.so" ] || return 0
	done
	return 1
}

has_haproxy() (
	PATH=$server_path
	has haproxy
)

has_chromium() {
	has chromium || has chromium-browser || has google-chrome ||
		[ -d "/Applications/Chromium.app" ] || [ -d "/Applications/Google Chrome.app" ]
}

# install_package NAME DEBIAN_PACKAGES HOMEBREW_ARGUMENTS
# shellcheck disable=SC2086 # the lists are split on purpose
install_package() {
	if has apt-get; then
		sudo=
		if [ "$(id -u)" -ne 0 ]; then
			has sudo || fail "$1 is not installed and there is no sudo. As root, run: apt-get install $2"
			sudo=sudo
		fi
		echo "$1 is not installed. Installing it with: ${sudo:+sudo }apt-get install $2"
		$sudo apt-get update -qq
		$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $2
	elif has brew; then
		echo "$1 is not installed. Installing it with: brew install $3"
		brew install $3
	else
		fail "$1 is not installed. Install it with your system's package manager (Debian calls it: $2), then try again."
	fi
}

for program; do
	case $program in
	mariadb) has_mariadb || install_package "MariaDB's server" "mariadb-server-core mariadb-client-core" mariadb ;;
	mariadb-dump) has mariadb-dump || install_package "MariaDB's dump tool" mariadb-client mariadb ;;
	galera) has_galera || install_package Galera galera-4 mariadb ;;
	haproxy) has_haproxy || install_package HAProxy haproxy haproxy ;;
	chromium) has_chromium || install_package Chromium chromium "--cask google-chrome" ;;
	*) fail "usage: $0 [mariadb] [mariadb-dump] [galera] [haproxy] [chromium]" ;;
	esac
done
