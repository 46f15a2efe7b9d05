// Package otel tests caelusotel on OpenTelemetry's own SDK.
package otel

import (
	"testing"

	"github.com/caelus/caelus/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
