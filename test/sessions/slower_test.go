package sessions

import (
	"path"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/caelus/caelus/test/harness"
)

// slowerPath returns the parameters for a test that TestOnSlowerPaths is repeating.
// There, what the caller sees must be the same, but trips, prepares and dials may differ.
func slowerPath(t *testing.T) []string {
	if rest, ok := strings.CutPrefix(t.Name(), "TestOnSlowerPaths/"); ok {
		return strings.Split(rest, "/")[:1]
	}
	return nil
}

func TestOnSlowerPaths(t *testing.T) {
	harness.Slow(t)
	for _, param := range []string{"pool_behind_proxy=true", "compress=true"} {
		t.Run(param, func(t *testing.T) {
			for _, test := range repeated {
				t.Run(path.Base(runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name()), test)
			}
		})
	}
}

var repeated = []func(*testing.T){
	TestEveryCallAfterADeadlockFails,
	TestLockTimeoutFailsOnlyItsStatement,
	TestEveryCallAfterALockTimeoutFailsWhereThatRollsBack,
	TestArgumentsAreNeverConvertedToAnEarlierRunsTypes,
	TestNullMatchesTextAndTheFirstOtherValueFixesTheType,
	TestNullMatchesANumberOnlyOnMariaDB,
	TestWrongNumberOfArgumentsSendsNothingAndFixesNoType,
	TestNullAfterAnyValueConvertsNothingElse,
	TestHugeNumberInAStringRoundsNoLaterValue,
	TestClientSidePreparingSendsText,
	TestClientSidePreparingKeepsArgumentsAsText,
	TestServerStillPreparesKeptStatementsAndWhatTheDriverCannotEscape,
	TestOptionsGoWithAFirstRead,
	TestOptionsGovernTheirWholeTransactionAndNeverTheNext,
	TestOptionsDoNotReachTheNextPlainWrite,
	TestIsolationInTheDSNIsEveryTransactionsDefault,
	TestPreparedDDLThatBeginsAReadOnlyTransactionIsRefusedAsUnderTheStockDriver,
	TestSessionChangeLastsForItsLeaseAndNoLonger,
	TestChangeInAStatementThatFailsIsNotCarried,
	TestTableLocksAndOptionsSetByHandEndWithTheirLease,
	TestOrdinarySQLCostsNoConnection,
	TestSettingsOfTheDSNAndOfOnConnectSurviveAReplacement,
	TestCallOnAConnectionWithOpenRowsIsRefusedAndHarmsNothing,
	TestAConnectionThatRawCallsBadIsClosed,
	TestASwitchGoesWithTheStatementThatNeedsIt,
	TestKeptStatementWithNoArgumentsSeesEachCallsSchema,
	TestCachedWriteLandsInItsOwnSchema,
	TestBorrowersOwnUseLastsForItsLeaseOnly,
	TestSessionChangeIsSentInTheLeasesSchemaAndNeverCached,
	TestStatementPreparedBeforeAUseNeverRunsInTheNewSchema,
	TestDroppedSchemaServesAgainOnceItIsBack,
	TestLeaseWithNoSchemaNeverGetsOne,
	TestCallAfterALoneSetUpFailsOnceAndRunsNothing,
	TestATextThatLeavesItsTransactionOpenFailsTheCommitAfterIt,
	TestOtherChangesFailNoLaterCall,
	TestLostSetUpFailsNoOtherHandleAndShowsNoValue,
	TestShardRefusesALoneSetUpItself,
	TestAnotherBorrowersLastValuesAreRefused,
	TestWithoutStrictSessionsEachKindIsLoggedOnce,
	TestLeaseReadsItsOwnStatementsTracesAfterASwitch,
	TestRowCountBesideATableIsReadAfterASwitch,
	TestTracesOfDDLInATransactionAreRead,
	TestConnReadsTheWarningsOfItsRollback,
	TestTransactionSendsOnlyItsStatementsAndItsEnd,
	TestEmptyTransactionSendsNothing,
	TestIdleConnectionOfTheRightGroupIsPreferred,
	TestSavepointsCostNoConnection,
	TestWriteOutsideATransactionIsCommittedWhenItReturns,
	TestNextBorrowerGetsNoSnapshotOrLock,
	TestStatementsAfterDDLCommitAtOnce,
	TestACallsRollbackGoesWithTheNextStatement,
	TestProcedureThatTurnsAutocommitOnDoesNotBreakTheNextTransaction,
}
