#!/bin/sh
# Has caelusetcd require the root module at a commit, by default HEAD. Commit the result, and keep that commit in the history.
#
# In a checkout, caelusetcd/go.work joins the two modules. Users get the pinned commit
# instead, so run this before a release, and whenever check-install.sh fails.
set -eu
cd "$(dirname "$0")/../caelusetcd"
module=github.com/caelus/caelus
commit=$(git rev-parse "${1:-HEAD}")

go mod edit -droprequire $module
../scripts/from-checkout.sh go get "$module@$commit"
../scripts/from-checkout.sh go mod tidy
