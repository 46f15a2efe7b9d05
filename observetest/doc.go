// Package observetest has the tests of the status page in a real browser, and of caelusotel on
// OpenTelemetry's SDK. It is a module of its own so that neither enters a user's module graph.
package observetest
