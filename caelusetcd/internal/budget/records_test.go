package budget

import (
	"reflect"
	"strings"
	"testing"

	"github.com/caelus/caelus/caelusetcd/internal/store"
)

// These texts are in users' etcds, and every later release must read them.
const (
	askOfFormat1   = `{"format":1,"record":{"name":"web:1","version":3,"seen":9,"seats":{"1":{"addr":"db:3306","total":50,"want":7,"holds":5,"client":"app@web","roll_call":8,"threads":[4]}}}}`
	grantOfFormat1 = `{"format":1,"record":{"answers":7,"seats":{"1":{"share":5,"reset":6,"peak":9,"pressure":1,"roll_call":8}}}}`
)

func TestRecordsOfFormat1AreReadWhole(t *testing.T) {
	ask, err := store.Decode[Ask]([]byte(askOfFormat1))
	wantAsk := Ask{"web:1", 3, 9, map[SeatID]SeatAsk{1: {"db:3306", 50, 7, 5, "app@web", 8, []uint64{4}}}}
	if err != nil || !reflect.DeepEqual(ask, wantAsk) {
		t.Errorf("the ask is %+v, %v", ask, err)
	}
	grant, err := store.Decode[Grant]([]byte(grantOfFormat1))
	if err != nil || !reflect.DeepEqual(grant, Grant{7, map[SeatID]SeatGrant{1: {5, 6, 9, Tight, 8}}}) {
		t.Errorf("the grant is %+v, %v", grant, err)
	}
}

func TestARecordOfALaterFormatIsRefused(t *testing.T) {
	_, err := store.Decode[Ask]([]byte(`{"format":2,"record":[]}`))
	if err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("it gave %v", err)
	}
}
