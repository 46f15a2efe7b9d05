package flight

import (
	"io"
	"testing"

	"github.com/go-sql-driver/mysql"
)

func TestJudgeSaysThatNothingRanOnlyWhenTheRepliesProveIt(t *testing.T) {
	noID, refusal := &mysql.MySQLError{Number: 1243}, &mysql.MySQLError{Number: 1049}
	done, silent := Step{Sent: true, Answered: true}, Step{Sent: true}
	failed, missing := Step{Sent: true, Answered: true, Err: refusal}, Step{Sent: true, Answered: true, Err: noID}
	checked := func(form Form, check Step, guard ...Step) Flight {
		return Flight{Form: form, ID: 7, Guard: guard, Checks: true, Check: check}
	}
	afterFailedReset := func(f Flight) Flight {
		f.Resets, f.Reset = true, failed
		return f
	}
	predicted := func(prepare Step, got uint32) Flight {
		return Flight{Form: Predicted, ID: 7, Prepare: prepare, PreparedID: got}
	}

	for what, c := range map[string]struct {
		flight Flight
		err    error
		want   Verdict
		blames bool
	}{
		"a bare text fails":                {Flight{}, noID, Reached, false},
		"a text is not written":            {Flight{Guard: []Step{{}}}, mysql.ErrPktTooLarge, Unsent, false},
		"a text's guard fails":             {Flight{Guard: []Step{done, failed, silent}}, refusal, Blocked, true},
		"a text fails as a guard would":    {Flight{Guard: []Step{done}}, refusal, Reached, false},
		"a text's guard is not answered":   {Flight{Guard: []Step{silent}}, io.EOF, Reached, false},
		"a text runs after a failed reset": {afterFailedReset(Flight{Guard: []Step{done}}), nil, Misplaced, true},

		"a named one runs":                     {checked(Named, done, done), nil, Reached, false},
		"a named one raises 1243 itself":       {checked(Named, done, done), noID, Reached, false},
		"a named one has another id":           {checked(Named, missing, done), noID, NoSuchID, false},
		"its check fails for another reason":   {checked(Named, failed, done), noID, Reached, false},
		"its check is not answered":            {checked(Named, silent, done), io.EOF, Reached, false},
		"the cut comes after a failed check":   {checked(Named, missing, done), io.EOF, Reached, false},
		"its guard fails":                      {checked(Named, missing, failed, silent), noID, Blocked, true},
		"the cut comes after a failed guard":   {checked(Named, silent, failed), io.EOF, Blocked, true},
		"its id exists though the guard fails": {checked(Named, done, failed), refusal, Misplaced, true},
		"it succeeds though the guard fails":   {checked(Named, missing, failed), nil, Misplaced, true},
		"it fails after a failed reset":        {afterFailedReset(checked(Named, done, done)), refusal, Misplaced, true},
		"its reset and its guard fail":         {afterFailedReset(checked(Named, missing, failed)), noID, Blocked, true},
		"its reset fails and its id is wrong":  {afterFailedReset(checked(Named, missing, done)), noID, NoSuchID, true},

		"a predicted one is not written":     {predicted(Step{}, 0), mysql.ErrPktTooLarge, Unsent, false},
		"a predicted one raises 1243 itself": {predicted(done, 7), noID, Reached, false},
		"a predicted one has another id":     {predicted(done, 8), noID, NoSuchID, false},
		"its prepare fails":                  {predicted(failed, 0), noID, Blocked, true},
		"its prepare is not answered":        {predicted(silent, 0), io.EOF, Reached, false},

		"a cached one is not written":     {checked(Cached, Step{}), mysql.ErrPktTooLarge, Unsent, false},
		"a cached one raises 1243 itself": {checked(Cached, done), noID, Reached, false},
		"a cached one is gone":            {checked(Cached, missing), noID, NoSuchID, false},
		"a cached one has no check":       {Flight{Form: Cached}, noID, Reached, false},
		"its precaution fails":            {checked(Cached, done, failed), refusal, Reached, true},
	} {
		if got, step := c.flight.Judge(c.err); got != c.want || (step != nil) != c.blames {
			t.Errorf("%s: verdict %d, for step %+v; want %d", what, got, step, c.want)
		}
	}
}
