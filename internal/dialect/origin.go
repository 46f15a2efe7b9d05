package dialect

import (
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// An Origin is a session as its login left it. A reset takes today's global values, and forgets
// what the handshake, the account and init_connect gave, so these must be set again after one.
type Origin struct {
	// Schema is the one that was current, if any.
	Schema string
	// InitConnect has the statements that the server runs at a login, and not at a reset.
	InitConnect string
	// Values are SQL literals for the variables that are known, by name.
	Values map[string]string
	// Assignments are for one SET, which is plain ASCII and reads the same under every sql_mode.
	Assignments string
	// MakeReadOnly is the assignment that makes a session read-only.
	MakeReadOnly string
	Leftovers
	// LimitsMemory means that kept statements could take the session past max_session_mem_used.
	LimitsMemory bool
	// Charset and Collation are the client's and the connection's, or empty if they are not of one character set.
	Charset, Collation string

	byNames bool // one NAMES restores the character sets
}

// The comments choose by the version that a server was built as, whatever it calls itself.
const originQuery = `SELECT DATABASE() AS current_schema_name, @@init_connect AS init_connect,
@@sql_mode AS sql_mode, @@time_zone AS time_zone, @@wait_timeout AS wait_timeout, @@GLOBAL.wait_timeout AS global_wait_timeout,
@@character_set_client AS character_set_client, @@character_set_connection AS character_set_connection,
@@character_set_results AS character_set_results, @@collation_connection AS collation_connection
/*!50720 , @@transaction_isolation AS transaction_isolation, @@transaction_read_only AS transaction_read_only */
/*!80000 , CURRENT_ROLE() AS active_roles */
/*M!100101 , @@tx_isolation AS tx_isolation, @@tx_read_only AS tx_read_only, COALESCE(CURRENT_ROLE(), '') AS active_role,
COLLATION(_utf8mb4 'a') AS utf8mb4_default, @@max_statement_time AS max_statement_time, @@GLOBAL.max_statement_time AS global_max_statement_time */
/*M!100300 , @@max_session_mem_used < 1<<30 AS limits_memory */
/*M!110101 , @@transaction_isolation AS transaction_isolation, @@transaction_read_only AS transaction_read_only */ LIMIT 1`

// ReadOrigin asks a session that has just logged in.
func ReadOrigin(c Conn, product string) (*Origin, error) {
	row, err := SelectRow(c, originQuery)
	if err != nil {
		return nil, err
	}
	o := &Origin{Schema: row["current_schema_name"], InitConnect: strings.TrimSpace(row["init_connect"]), Values: map[string]string{}}
	spell := spellerFor(product)
	o.Assignments = "autocommit=1," + o.readCharsets(row, spell)
	o.assignAs("sql_mode", quoted(row["sql_mode"]), spell.sqlMode(row["sql_mode"]))
	o.assign("time_zone", quoted(row["time_zone"]))
	prefix := "tx"
	if row.has("transaction_isolation") {
		prefix = "transaction"
	}
	o.MakeReadOnly = prefix + "_read_only=1"
	if name := prefix + "_isolation"; row.has(name) {
		o.assignAs(name, quoted(row[name]), spell.isolation(row[name]))
	}
	if row[prefix+"_read_only"] == "1" {
		o.Assignments += "," + o.MakeReadOnly
	}
	for _, name := range []string{"wait_timeout", "max_statement_time"} { // which an account can have of its own
		if row[name] != row["global_"+name] {
			o.assign(name, row[name])
		}
	}
	o.LimitsMemory = row["limits_memory"] == "1"
	o.Leftovers = leftoversOf(row)
	if product == MySQL || product == Aurora {
		o.Assignments += "," + clearTraces
	}
	return o, nil
}

func (o *Origin) readCharsets(row Row, spell speller) (assignments string) {
	client, collation := row["character_set_client"], row["collation_connection"]
	o.Values["collation_connection"] = quoted(collation)
	if client == row["character_set_connection"] {
		o.Charset, o.Collation = client, collation
	}
	o.byNames = o.Charset != "" && client == row["character_set_results"]
	if o.byNames {
		return spell.names(client, collation, row["utf8mb4_default"])
	}
	results := "NULL"
	if row.has("character_set_results") {
		results = quoted(row["character_set_results"])
	}
	return fmt.Sprintf("character_set_client=%s,character_set_results=%s,collation_connection=%s", quoted(client), results, quoted(collation))
}

func (o *Origin) assign(name, literal string) { o.assignAs(name, literal, literal) }

func (o *Origin) assignAs(name, literal, spelling string) {
	o.Values[name] = literal
	o.Assignments += "," + name + "=" + spelling
}

// KeepClientCollation takes the collation of a bound string. On MariaDB and MySQL 5.7 that is the client's, which NAMES also sets.
func (o *Origin) KeepClientCollation(collation string) {
	if o.byNames && collation != o.Collation {
		o.Assignments += ",NAMES " + quoted(o.Charset) + " COLLATE " + quoted(collation) + ",collation_connection=" + quoted(o.Collation)
	}
}

// Add asks for the variables that the login's own statements have assigned.
func (o *Origin) Add(c Conn, names []string) error {
	var columns, asked []string
	for _, name := range names {
		if o.Values[name] != "" || slices.Contains(asked, name) || alwaysAssigned.MatchString(name) {
			continue
		}
		reference := name
		if name[0] != '@' {
			reference = "@@SESSION." + name
		}
		columns = append(columns, fmt.Sprintf("%[1]s AS v%[2]d, HEX(%[1]s) AS h%[2]d, CHARSET(%[1]s) AS s%[2]d, COLLATION(%[1]s) AS c%[2]d", reference, len(asked)))
		asked = append(asked, name)
	}
	if asked == nil {
		return nil
	}
	row, err := SelectRow(c, "SELECT "+strings.Join(columns, ", ")+" LIMIT 1")
	if err != nil {
		return err
	}
	if i := slices.Index(asked, "timestamp"); i >= 0 { // which follows the clock unless it was given a time
		again, err := SelectRow(c, "SELECT @@SESSION.timestamp AS later LIMIT 1")
		if err != nil {
			return err
		}
		if value := fmt.Sprint("v", i); again["later"] != row[value] {
			row[value] = "0"
		}
	}
	for i, name := range asked {
		column := func(letter string) string { return row[fmt.Sprint(letter, i)] }
		switch value := column("v"); {
		case !row.has(fmt.Sprint("v", i)):
			o.assign(name, "NULL")
		case numeral.MatchString(value) && !strings.EqualFold(column("h"), hex.EncodeToString([]byte(value))): // a string's HEX is that of its bytes
			o.assign(name, value)
		case name[0] != '@':
			o.assign(name, quoted(value))
		default:
			o.assign(name, fmt.Sprintf("_%s X'%s' COLLATE %s", column("s"), column("h"), quoted(column("c"))))
		}
	}
	return nil
}

var (
	alwaysAssigned = regexp.MustCompile(`^(autocommit|character_set_(client|connection|results)|(tx|transaction)_isolation)$`)
	numeral        = regexp.MustCompile(`^-?[0-9.]+(e[-+]?[0-9]+)?$`)
	plainText      = regexp.MustCompile(`^[\w+\-:/,=. ]*$`)
)

func quoted(text string) string {
	if plainText.MatchString(text) {
		return "'" + text + "'"
	}
	return fmt.Sprintf("_utf8mb4 X'%x'", text)
}
