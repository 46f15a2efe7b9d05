package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/caelus/caelus"
)

const (
	maxBody     = 4 << 10
	maxQuantity = 1000
)

func newHandler(s *store) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /customers/{customer}/orders", routeByCustomer(endpoint(s.postOrder)))
	mux.Handle("GET /customers/{customer}/orders", routeByCustomer(readFromReplica(endpoint(s.getOrders))))
	mux.Handle("GET /sales/{item}", readFromReplica(endpoint(s.getSales)))
	return mux
}

// routeByCustomer sends all of a request's statements to its customer's shard.
// A real service would take the customer from the request's credentials.
func routeByCustomer(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		customer, err := strconv.ParseInt(r.PathValue("customer"), 10, 64)
		if err != nil {
			fail(w, r, fmt.Errorf("%w: the customer must be a whole number", errBadRequest))
			return
		}
		next.ServeHTTP(w, r.WithContext(caelus.WithIntKey(r.Context(), customer)))
	})
}

// customerOf returns the key that routeByCustomer put in the context.
func customerOf(ctx context.Context) int64 {
	route, _ := caelus.RouteFrom(ctx)
	return route.IntKey
}

// readFromReplica takes reads off the primary. A replica can be behind, so a
// client that must see its own write sends Cache-Control: no-cache.
func readFromReplica(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Cache-Control") != "no-cache" {
			r = r.WithContext(caelus.WithReplica(r.Context()))
		}
		next.ServeHTTP(w, r)
	})
}

func (s *store) postOrder(r *http.Request) (int, order, error) {
	var want struct {
		Item     string `json:"item"`
		Quantity int    `json:"quantity"`
	}
	body, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, maxBody))
	if err == nil {
		err = json.Unmarshal(body, &want)
	}
	key := r.Header.Get("Idempotency-Key")
	switch {
	case err != nil:
		return 0, order{}, fmt.Errorf("%w: %s", errBadRequest, err.Error())
	case key == "" || len(key) > maxText:
		return 0, order{}, fmt.Errorf("%w: send an Idempotency-Key header of 1 to %d bytes", errBadRequest, maxText)
	case want.Item == "" || len(want.Item) > maxText:
		return 0, order{}, fmt.Errorf("%w: item must have 1 to %d bytes", errBadRequest, maxText)
	case want.Quantity < 1 || want.Quantity > maxQuantity:
		return 0, order{}, fmt.Errorf("%w: quantity must be from 1 to %d", errBadRequest, maxQuantity)
	}

	placed, created, err := s.place(r.Context(), customerOf(r.Context()), key, want.Item, want.Quantity)
	if created {
		return http.StatusCreated, placed, err
	}
	return http.StatusOK, placed, err
}

func (s *store) getOrders(r *http.Request) (int, []order, error) {
	orders, err := s.latest(r.Context(), customerOf(r.Context()))
	return http.StatusOK, orders, err
}

type sales struct {
	Sold int64 `json:"sold"`
}

func (s *store) getSales(r *http.Request) (int, sales, error) {
	sold, err := s.sold(r.Context(), r.PathValue("item"))
	return http.StatusOK, sales{sold}, err
}
