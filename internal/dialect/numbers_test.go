package dialect

import "testing"

func TestOnlyWhatTheServerIsKnownToTakeGoesByNumber(t *testing.T) {
	const modes, usual = "STRICT_TRANS_TABLES,NO_ENGINE_SUBSTITUTION", "utf8mb4_general_ci"
	known, other := spellerFor(MariaDB), spellerFor(TiDB)
	for _, c := range [][2]string{
		{known.sqlMode(modes), "1075838976"},
		{known.sqlMode("ANSI_QUOTES," + modes), "'ANSI_QUOTES," + modes + "'"},
		{other.sqlMode(modes), "'" + modes + "'"},
		{known.isolation("READ-COMMITTED"), "1"},
		{other.isolation("READ-COMMITTED"), "'READ-COMMITTED'"},
		{known.names("utf8mb4", usual, usual), "character_set_client=45,character_set_results=45,collation_connection=45"},
		{known.names("utf8mb4", usual, "utf8mb4_uca1400_ai_ci"), "NAMES 'utf8mb4' COLLATE 'utf8mb4_general_ci'"},
		{known.names("utf8mb4", "utf8mb4_bin", usual), "NAMES 'utf8mb4' COLLATE 'utf8mb4_bin'"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %s; want %s", c[0], c[1])
		}
	}
}
