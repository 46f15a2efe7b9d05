package move

import (
	"context"
	"slices"
	"strings"
	"testing"
)

func statementsOf(t *testing.T, dump string) (statements []string) {
	err := loadDump(t.Context(), strings.NewReader(dump), func(_ context.Context, statement string) error {
		statements = append(statements, statement)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return statements
}

const sampleDump = "/*M!999999\\- enable the sandbox mode */ \nSET autocommit=0;\nINSERT INTO `a` VALUES\n(1,';'),\n(2,'\\n');\nINSERT INTO `b` VALUES (3);\nINSERT INTO `c` VALUES (4"

func TestOnlyADumpsWholeInsertsAreLoaded(t *testing.T) {
	want := []string{"INSERT INTO `a` VALUES\n(1,';'),\n(2,'\\n');\n", "INSERT INTO `b` VALUES (3);\n"}
	if got := statementsOf(t, sampleDump); !slices.Equal(got, want) {
		t.Errorf("got %q; want %q", got, want)
	}
}

func FuzzLoadDump(f *testing.F) {
	f.Add(sampleDump)
	f.Fuzz(func(t *testing.T, dump string) {
		rest := dump
		for _, statement := range statementsOf(t, dump) {
			var found bool
			_, rest, found = strings.Cut(rest, statement)
			if !found || !strings.HasPrefix(statement, "INSERT ") || strings.Index(statement, ";\n") != len(statement)-2 {
				t.Fatalf("%q gave %q", dump, statement)
			}
		}
	})
}
