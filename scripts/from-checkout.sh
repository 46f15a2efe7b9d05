#!/bin/sh
# Runs a command for which Go fetches this project from this checkout's commits, as it would from its git URL.
set -eu
repository=$(git -C "$(dirname "$0")" rev-parse --path-format=absolute --git-common-dir)
module=github.com/caelus/caelus

export GOWORK=off GOPRIVATE=$module
export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$repository.insteadOf" GIT_CONFIG_VALUE_0=https://$module
exec "$@"
