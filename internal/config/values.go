package config

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/caelus/caelus/internal/sqlscan"
)

const (
	none = "none"
	auto = "auto"

	maxCount = 100_000 // the servers' own ceiling for max_connections
	// Anything shorter is a number whose unit was forgotten.
	minDuration = time.Millisecond
	// Leaves room to add jitter and a clock reading without overflow.
	maxDuration = 365 * 24 * time.Hour
)

var (
	durationType = reflect.TypeFor[time.Duration]()
	bareNumber   = regexp.MustCompile(`^[0-9]+(\.[0-9]+)?$`)
	oneWord      = regexp.MustCompile(`^\s*[\w.]*\s*$`)
	synonyms     = map[string]string{"yes": "true", "on": "true", "1": "true", "no": "false", "off": "false", "0": "false"}
)

func notAllowed(accepts string) error { return errors.New("is not allowed; write " + accepts) }

func meansOff(text string) bool {
	return slices.Contains([]string{"0", none, "off", "false", "no"}, strings.ToLower(text))
}

// normalize checks a value, and returns the one way to spell it. Its error completes a sentence
// that starts with the value, which only the caller knows to be safe to show.
func (s setting) normalize(text string) (string, error) {
	switch {
	case s.field.Type == durationType:
		return normalDuration(text)
	case s.field.Type.Kind() == reflect.Int:
		return normalCount(text, s.words)
	case len(s.words) > 0:
		word := strings.ToLower(text)
		word = cmp.Or(synonyms[word], word)
		if !slices.Contains(s.words, word) {
			last := len(s.words) - 1
			return "", notAllowed(strings.Join(s.words[:last], ", ") + " or " + s.words[last])
		}
		return word, nil
	case s.key == "heartbeat":
		return normalHeartbeat(text)
	case s.key == "schema_role", s.key == "admin_role":
		return normalRole(text, s.key == "schema_role")
	case text == "" || strings.Contains(text, "\x00"):
		return "", notAllowed("some text, with no NUL character")
	}
	return text, nil
}

func normalCount(text string, words []string) (string, error) {
	n, err := strconv.Atoi(text)
	if err == nil && n >= 1 && n <= maxCount {
		return strconv.Itoa(n), nil
	}
	off := meansOff(text) || err == nil && n == 0
	least, others := 1, ""
	for _, word := range words {
		if strings.EqualFold(text, word) || off && word != auto {
			return word, nil
		}
		if word == "0" {
			least = 0
		} else {
			others += ", or " + word
		}
	}
	return "", notAllowed(fmt.Sprintf("a whole number from %d to %d%s", least, maxCount, others))
}

func normalDuration(text string) (string, error) {
	d, err := time.ParseDuration(text)
	switch {
	case meansOff(text), err == nil && d == 0:
		return none, nil
	case bareNumber.MatchString(text):
		return "", errors.New("has no unit; add ms, s, m or h, as in 30s")
	case err != nil:
		return "", errors.New("is not a duration; write a number and one of the units ms, s, m and h, as in 30s or 1h30m, or none")
	case d < minDuration || d > maxDuration:
		return "", notAllowed(fmt.Sprintf("a duration from %s to %s, or none", FormatDuration(minDuration), FormatDuration(maxDuration)))
	}
	return FormatDuration(d), nil
}

// FormatDuration spells d as a person would in the file: 10m, not 10m0s.
func FormatDuration(d time.Duration) string {
	text := strings.Replace(d.String(), "m0s", "m", 1)
	if strings.HasSuffix(text, "h0m") {
		return strings.TrimSuffix(text, "0m")
	}
	return text
}

func normalHeartbeat(text string) (string, error) {
	if strings.EqualFold(text, "ping") {
		return "ping", nil
	}
	// One word, such as "30s", is meant for keepalive. And a heartbeat runs
	// outside any lease, so what it left would reach the next borrower.
	if oneWord.MatchString(text) || sqlscan.Scan(text, 0).Has(sqlscan.Changes|sqlscan.Calls|sqlscan.Streams) {
		return "", notAllowed("ping, or a statement that leaves its session as it was, such as SELECT 1")
	}
	return text, nil
}

// store puts a normalized value in a field, with off for a number or duration of none.
func (s setting) store(field reflect.Value, text string, off int64) {
	switch {
	case field.Kind() == reflect.String:
		field.SetString(text)
	case field.Kind() == reflect.Bool:
		field.SetBool(text == s.words[0])
	case text == none || text == "0":
		field.SetInt(off)
	case field.Type() == durationType:
		d, _ := time.ParseDuration(text)
		field.SetInt(int64(d))
	default:
		n, _ := strconv.ParseInt(text, 10, 64)
		field.SetInt(cmp.Or(n, map[string]int64{auto: Auto, "true": int64(On), "false": Off}[text]))
	}
}

// spell is the inverse of store for a field of the root package's Settings. It does not check the value.
func spell(field reflect.Value) string {
	if field.Kind() == reflect.String {
		return field.String()
	}
	n := field.Int()
	switch {
	case field.Kind() == reflect.Int8 && (n == int64(On) || n == Off):
		return strconv.FormatBool(n == int64(On))
	case n == Off:
		return none
	case n == Auto:
		return auto
	case field.Type() == durationType:
		return FormatDuration(time.Duration(n))
	}
	return strconv.FormatInt(n, 10)
}
