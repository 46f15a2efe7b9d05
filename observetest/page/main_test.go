// Package page tests the status page in Chromium. The tests run one at a time, since each has a browser of its own.
package page

import (
	"testing"

	"github.com/caelus/caelus/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
