package move

import (
	"strings"
	"testing"
)

func TestJSONValuesGetTheirTypesBack(t *testing.T) {
	for value, want := range map[string]string{
		`ARRAY,STRING:["it's"]`: `'["it\'s"]'`,
		`OBJECT,DATE,ARRAY,DECIMAL:{"b": ["2024-01-02"], "aa": 1.50}`: `JSON_SET('{"b": ["2024-01-02"], "aa": 1.50}',` +
			`'$."b"[0]',CAST('2024-01-02' AS DATE),'$."aa"',CAST('1.50' AS DECIMAL(65,2)))`,
	} {
		got, err := jsonLiteral(value)
		if got != want || err != nil {
			t.Errorf("%s gave %s, %v; want %s", value, got, err, want)
		}
	}
}

func FuzzJSONLiteral(f *testing.F) {
	f.Add(`OBJECT,DATE,ARRAY,DECIMAL:{"b'\\": ["2024-01-02"], "aa'\\'": 1.50}`)
	f.Fuzz(func(t *testing.T, value string) {
		literal, err := jsonLiteral(value)
		if err == nil && strings.ContainsAny(literals.ReplaceAllString(strings.ReplaceAll(literal, "\n", " "), ""), `'"\;`) {
			t.Errorf("%q gave %s, in which text is outside the quotes", value, literal)
		}
	})
}
