package dialect

// Assert returns a statement that fails with BadVariable unless the condition is true, and otherwise changes
// nothing. SIGNAL takes no condition, but a variable that takes only 0 and 1 refuses 2 under every sql_mode.
func Assert(condition string) string {
	return "SET sql_warnings=IF(" + condition + ",@@sql_warnings,2)"
}
