package main

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"

	"github.com/caelus/caelus"
)

var errBadRequest = errors.New("bad request")

// endpoint serves a function's status and result as JSON, or else its error.
func endpoint[T any](f func(*http.Request) (int, T, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, result, err := f(r)
		if err != nil {
			fail(w, r, err)
			return
		}
		requestLog(r).Info("served", "status", status)
		writeJSON(w, status, result)
	})
}

// fail logs the whole error, which may name hosts and schemas, and tells the client only what to do.
func fail(w http.ResponseWriter, r *http.Request, err error) {
	status, message := explain(err)
	level := slog.LevelInfo
	if status >= http.StatusInternalServerError {
		level = slog.LevelError
		w.Header().Set("Retry-After", "1") // every request here is safe to repeat
	}
	requestLog(r).Log(r.Context(), level, "failed", "status", status, "err", err)
	writeJSON(w, status, map[string]string{"error": message})
}

func explain(err error) (status int, message string) {
	switch {
	// This comes first, since it also matches its cause, such as a timeout.
	case errors.Is(err, caelus.ErrOutcomeUnknown):
		return http.StatusBadGateway, "the outcome is unknown: send the same request again, with the same Idempotency-Key if it had one"
	case errors.Is(err, errBadRequest):
		return http.StatusBadRequest, err.Error()
	case errors.Is(err, caelus.ErrInvalidKey):
		return http.StatusBadRequest, "bad request: the customer must not be negative"
	case errors.Is(err, errKeyReused):
		return http.StatusUnprocessableEntity, err.Error()
	case errors.Is(err, caelus.ErrAcquireTimeout), errors.Is(err, caelus.ErrUnavailable), errors.Is(err, caelus.ErrNoReplica),
		errors.Is(err, caelus.ErrConnLost), errors.Is(err, caelus.ErrClosed):
		return http.StatusServiceUnavailable, "the database is unavailable, and nothing was changed"
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return http.StatusGatewayTimeout, "the database did not answer in time, and nothing was changed"
	}
	return http.StatusInternalServerError, "internal error"
}

func requestLog(r *http.Request) *slog.Logger {
	route, _ := caelus.RouteFrom(r.Context())
	return slog.With("method", r.Method, "path", r.URL.Path, "route", route)
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // it fails only if the client has left
}
