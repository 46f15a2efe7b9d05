package move

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// MySQL's JSON holds decimals, dates and integers of either sign, which its text does not tell from
// doubles, strings and each other. So a document is read with the type of each value, and rebuilt.

// jsonWithTypes is an expression for a document's types, a colon, and its text. The types are those
// of the document, of every array's elements, and then of every object's members.
func jsonWithTypes(column string) string {
	return fmt.Sprintf(`CONCAT((SELECT CONVERT(GROUP_CONCAT(IFNULL(JSON_TYPE(_caelus_value), 'NULL') ORDER BY _caelus_place) USING utf8mb4)
		FROM JSON_TABLE(JSON_EXTRACT(JSON_ARRAY(%[1]s), '$**[*]', '$**.*'), '$[*]' COLUMNS (_caelus_place FOR ORDINALITY, _caelus_value JSON PATH '$')) _caelus_values),
		':', CONVERT(%[1]s USING utf8mb4))`, column)
}

type jsonNode struct {
	path  string
	value any
}

// jsonLiteral returns SQL for a value of jsonWithTypes.
func jsonLiteral(value string) (string, error) {
	list, text, _ := strings.Cut(value, ":")
	types := strings.Split(list, ",")
	root := jsonNode{path: "$"}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&root.value); err != nil {
		return "", err
	}
	elements, members := root.descendants([]jsonNode{root}, nil)
	nodes := slices.Concat(elements, members)
	if len(nodes) != len(types) {
		return "", errors.New("the server did not list the type of each value in a JSON document")
	}
	var changes []string
	for i, node := range nodes {
		if typed := node.as(types[i]); typed != "" {
			changes = append(changes, quoteText(node.path), typed)
		}
	}
	if len(changes) == 0 {
		return quoteText(text), nil
	}
	return "JSON_SET(" + quoteText(text) + "," + strings.Join(changes, ",") + ")", nil
}

// descendants adds to both lists in the server's order: a parent's children before theirs, and short keys first.
func (n jsonNode) descendants(elements, members []jsonNode) (_, _ []jsonNode) {
	var children []jsonNode
	switch value := n.value.(type) {
	case []any:
		for i, element := range value {
			children = append(children, jsonNode{fmt.Sprintf("%s[%d]", n.path, i), element})
		}
		elements = append(elements, children...)
	case map[string]any:
		for _, key := range slices.SortedFunc(maps.Keys(value), func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) }) {
			quoted, _ := json.Marshal(key) // which cannot fail for a string
			children = append(children, jsonNode{n.path + "." + string(quoted), value[key]})
		}
		members = append(members, children...)
	}
	for _, child := range children {
		elements, members = child.descendants(elements, members)
	}
	return elements, members
}

// as returns SQL that gives a scalar its type, or "" if its text will do or nothing can.
func (n jsonNode) as(kind string) string {
	text := func() string { return fmt.Sprint(n.value) }
	cast := func(to string) string { return "CAST(" + quoteText(text()) + " AS " + to + ")" }
	switch kind {
	case "DECIMAL":
		_, fraction, _ := strings.Cut(text(), ".")
		return cast(fmt.Sprintf("DECIMAL(65,%d)", len(fraction)))
	case "DOUBLE":
		if len(text()) > 15 || strings.Contains(text(), "e") { // the server's JSON parser may be off in the last digit
			return "(" + quoteText(text()) + "+0e0)"
		}
	case "INTEGER":
		if len(text()) > 9 { // a long one is parsed as unsigned
			return cast("SIGNED")
		}
	case "UNSIGNED INTEGER":
		return cast("UNSIGNED")
	case "TIMESTAMP": // which only a column can be
		return "(SELECT CAST(v AS JSON) FROM JSON_TABLE(JSON_QUOTE(" + quoteText(text()) + "), '$' COLUMNS (v TIMESTAMP(6) PATH '$')) t)"
	case "DATE":
		return cast(kind)
	case "TIME", "DATETIME":
		return cast(kind + "(6)")
	}
	return ""
}
