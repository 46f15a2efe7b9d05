package dialect

import "strings"

// Leftovers provide for what a reset keeps of a session, and the next schema could notice.
type Leftovers struct {
	// HasRoles is set if the server has roles, and SetRole then activates those of the login.
	HasRoles bool
	SetRole  string
	// These mean that the account may have a role to activate, or a resource group to enter. Only AskRights sets them.
	HoldsRoles, HoldsGroups bool
	// Even a view can read FOUND_ROWS(). AssignFoundRows is an assignment that overwrites
	// it, and ClearFoundRows a statement that does so on a server where no assignment can.
	AssignFoundRows, ClearFoundRows string
	// ClearsToOne means that they make it 1, as a read of one row does. On MySQL 5.7 they make it 0.
	ClearsToOne bool
	// Clear has the statements that drop MariaDB's profiles, or leave MySQL's resource group.
	Clear []string
}

// clearTraces drops MySQL's optimizer traces, as any assignment to that variable does.
const clearTraces = "optimizer_trace_limit=DEFAULT"

func leftoversOf(row Row) Leftovers {
	switch {
	case row.has("active_role"):
		return Leftovers{
			HasRoles: true, SetRole: SetRole(row["active_role"]), AssignFoundRows: "@caelus_sql=(SELECT COUNT(*))", ClearsToOne: true,
			// Only a profiled statement trims the history. Profiling is slow, so it is on only if there is any.
			Clear: []string{
				"SET @caelus_1=@@profiling,@caelus_2=@@profiling_history_size," +
					"profiling=(SELECT COUNT(*)>0 FROM information_schema.PROFILING),profiling_history_size=0",
				"DO 0",
				"SET profiling=@caelus_1,profiling_history_size=@caelus_2",
			},
		}
	case row.has("active_roles"): // a list of quoted names, or NONE
		return Leftovers{HasRoles: true, SetRole: "SET ROLE " + row["active_roles"], ClearFoundRows: "DO 0", ClearsToOne: true}
	}
	return Leftovers{ClearFoundRows: "DO 0"}
}

// AskRights finds out whether a routine could give the session a role or a resource group. It is
// for a server that has roles. Only an account that may enter a group is shown one.
func (l *Leftovers) AskRights(c Conn, product string) error {
	query := "SELECT EXISTS(SELECT 1 FROM information_schema.APPLICABLE_ROLES) AS has_role"
	if product == MySQL {
		query += ", EXISTS(SELECT 1 FROM information_schema.RESOURCE_GROUPS " +
			"WHERE RESOURCE_GROUP_TYPE = 'USER' AND RESOURCE_GROUP_NAME <> 'USR_default') AS has_group"
	}
	row, err := SelectRow(c, query+" LIMIT 1")
	l.HoldsRoles = row["has_role"] != "0"
	if row["has_group"] == "1" {
		l.Clear, l.HoldsGroups = []string{"SET RESOURCE GROUP USR_default"}, true
	}
	return err
}

// SetRole returns the statement that makes a role the only active one, or none for "".
func SetRole(name string) string {
	if name == "" {
		return "SET ROLE NONE"
	}
	return "SET ROLE `" + strings.ReplaceAll(name, "`", "``") + "`"
}
