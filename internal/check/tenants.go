package check

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/caelus/caelus/internal/config"
	"github.com/caelus/caelus/internal/roles"
)

// readTenants reads the grants of these schemas' roles, which the account holds.
func (r *rightsReader) readTenants(host *config.HostPlan, schemas []string) (err error) {
	r.tenants = make(map[string][]roles.Grant, len(schemas))
	if !r.MariaDB {
		if schemas, err = r.readInGroups(host, schemas); err != nil {
			return err
		}
	}
	for _, schema := range schemas {
		if r.tenants[schema], err = r.grantsOf(roles.Role{Name: host.RoleFor(schema)}); err != nil {
			return err
		}
	}
	return nil
}

// readInGroups returns the schemas whose roles must still be read alone. MySQL goes through all
// of the account's roles for each SHOW GRANTS, so asking for each role would take quadratic time.
//
// The roles are laid out in a square, and each row and each column is read as one. No two
// roles share both, so if both open only their own schemas, a role opens only its own.
func (r *rightsReader) readInGroups(host *config.HostPlan, schemas []string) (rest []string, err error) {
	side := int(math.Ceil(math.Sqrt(float64(len(schemas)))))
	rows, columns := make([][]string, side), make([][]string, side)
	for i, schema := range schemas {
		rows[i/side], columns[i%side] = append(rows[i/side], schema), append(columns[i%side], schema)
	}
	for _, group := range slices.Concat(rows, columns) {
		if len(group) == 0 {
			continue
		}
		grants, err := r.groupGrants(host, group)
		if err != nil {
			return nil, err
		}
		if grants == nil {
			rest = append(rest, group...)
		}
		maps.Copy(r.tenants, grants)
	}
	slices.Sort(rest)
	return slices.Compact(rest), nil
}

// groupGrants returns the grants of some schemas' roles by schema, or nil if together they open anything else.
func (r *rightsReader) groupGrants(host *config.HostPlan, schemas []string) (map[string][]roles.Grant, error) {
	bySchema, names := map[string][]roles.Grant{}, make([]string, len(schemas))
	for i, schema := range schemas {
		bySchema[schema], names[i] = nil, roles.Quote(host.RoleFor(schema))
	}
	lines, err := r.c.column("SHOW GRANTS FOR CURRENT_USER USING " + strings.Join(names, ", "))
	if err != nil {
		return nil, err
	}
	grants, err := r.parseOthers(lines)
	if err != nil {
		return nil, err
	}
	for _, g := range grants {
		schema, exact := g.Scope().Name()
		if _, inGroup := bySchema[schema]; !exact || !inGroup {
			return nil, nil
		}
		bySchema[schema] = append(bySchema[schema], g)
	}
	return bySchema, nil
}
