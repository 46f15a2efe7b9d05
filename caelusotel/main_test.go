package caelusotel_test

import (
	"testing"

	"github.com/caelus/caelus/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
