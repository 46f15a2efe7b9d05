#!/bin/sh
# Checks that users can install both modules and both commands from the git URL, as they are at HEAD.
set -eu
cd "$(dirname "$0")/.."
module=github.com/caelus/caelus

if [ "$(git rev-parse --is-shallow-repository 2>/dev/null)" != false ]; then
	echo "Not checking the installation, which needs the whole git history"
	exit
fi
commit=$(git rev-parse HEAD)
from_checkout=$PWD/scripts/from-checkout.sh
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' HUP INT TERM
cd "$work"
export GOBIN="$work"

"$from_checkout" go install "$module/cmd/caelus@$commit"
"$from_checkout" go install "$module/caelusetcd/cmd/caelus-fleet@$commit" || {
	echo "caelusetcd does not build with the root module that it requires: run scripts/pin.sh, and commit" >&2
	exit 1
}
./caelus --version
./caelus-fleet --version

go mod init user 2>/dev/null
"$from_checkout" go get "$module@$commit"
graph=$("$from_checkout" go mod graph)
if echo "$graph" | grep -E 'go\.etcd\.io|google\.golang\.org/grpc'; then
	echo "The root module brings etcd or gRPC" >&2
	exit 1
fi
"$from_checkout" go get "$module/caelusetcd@$commit"
"$from_checkout" go build "$module/caelusetcd"
echo "Both modules install"
