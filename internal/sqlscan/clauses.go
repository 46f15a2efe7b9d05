package sqlscan

// Clauses describe one SELECT, INSERT, UPDATE, DELETE or REPLACE.
type Clauses struct {
	// Empty means that the text has no statement, and Modifies that it is certainly no query.
	Empty, Modifies bool
	// Returning means that it has that clause, on a server which reserves the word.
	Returning bool
	// Counts has the indexes of the placeholders that may be a number of rows: those of
	// a LIMIT, or all of them if the statement has a window function.
	Counts []int
}

// FindClauses reads a text as a session in that mode would.
func FindClauses(sql string, mode Mode) Clauses {
	lex := lexer{src: sql, mode: mode}
	var c Clauses
	var prev token
	depth, placeholders, inLimit, hasWindow := 0, 0, false, false
	verb := lex.next()
	for t := verb; !t.ends(); prev, t = t, lex.next() {
		followsTable := depth == 0 && prev.kind == closeParen && t.kind != comma && !t.is("AS")
		if verb.is("WITH") && followsTable {
			verb = t
		}
		switch {
		case t.kind == openParen:
			depth++
		case t.kind == closeParen:
			depth, inLimit = depth-1, false
		case t.src == "?":
			if inLimit {
				c.Counts = append(c.Counts, placeholders)
			}
			placeholders++
		case t.kind == word && prev.kind != dot:
			inLimit, hasWindow = t.is("LIMIT") || inLimit && t.is("OFFSET"), hasWindow || t.is("OVER")
			c.Returning = c.Returning || depth == 0 && t.is("RETURNING")
		}
	}
	if hasWindow {
		c.Counts = make([]int, placeholders)
		for i := range c.Counts {
			c.Counts[i] = i
		}
	}
	c.Empty, c.Modifies = verb.ends(), verb.isOneOf("INSERT", "UPDATE", "DELETE", "REPLACE")
	return c
}
