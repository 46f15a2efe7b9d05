package route

import (
	"context"

	"github.com/caelus/caelus/internal/config"
)

// Install routes new calls by a plan that was checked elsewhere. Unlike Update,
// it allows a reshard and does not wait for earlier leases.
func (d *Directory) Install(plan *config.Plan) error {
	_, err := d.replaceTable(context.Background(), plan, true)
	return err
}

// ShardChange describes the first way in which next would send a key to another schema, if any.
func ShardChange(prev, next *config.Plan) string { return shardChange(prev, next) }
