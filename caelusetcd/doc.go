// Package caelusetcd lets the processes of a service share one configuration, one
// budget of connections and safe moves of tenants, through etcd.
//
// An operator calls [Publish], and each process calls [Join] in place of caelus.Open.
// etcd is never on a statement's path: while it is down, members serve on with their
// last configuration and share. Its TLS and login are those of the client that is passed.
package caelusetcd

import (
	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelusetcd/internal/store"
	"github.com/caelus/caelus/internal/bridge"
)

// ErrNotPublished means that no configuration has been published under the prefix.
var ErrNotPublished = store.ErrNotPublished

var root = bridge.Get[caelus.Pool, caelus.Config]()
