package move

import (
	"context"

	"github.com/caelus/caelus/internal/roles"
)

// copyRole gives the target's role the rights that the source's has in the schema.
func copyRole(ctx context.Context, source, target *session) error {
	if target.host.SchemaRole == "" {
		return nil
	}
	rights, err := roles.RightsOf(source.roleQuery(ctx), source.host, source.schema)
	if err != nil {
		return err
	}
	// A grant on a column needs the column.
	needsColumns := len(rights.Objects) > 0
	if needsColumns {
		if err := target.giveStubsColumns(ctx); err != nil {
			return err
		}
	}
	err = roles.MakeWith(target.roleQuery(ctx), target.host, target.schema, rights)
	if err != nil || !needsColumns {
		return err
	}
	return target.createStubs(ctx, target.record.Tables)
}
