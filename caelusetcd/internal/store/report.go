package store

import (
	"context"
	"fmt"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// A Report is what a member says of itself. It goes when the member's lease ends.
type Report struct {
	Name   string    `json:"name"`
	Joined time.Time `json:"joined"`
	// Revision is that of the last state that the member has acted on, its holds included.
	Revision int64 `json:"revision"`
	// Version is that of the configuration in use.
	Version int64 `json:"version"`
	// Rejected is a later version that could not be applied, and Reason says why.
	Rejected int64  `json:"rejected,omitempty"`
	Reason   string `json:"reason,omitempty"`
}

// Reports returns each live member's report by its id.
func (s Store) Reports(ctx context.Context) (map[string]Report, error) {
	reply, err := s.Get(ctx, s.MemberKey(""), clientv3.WithPrefix())
	if err != nil {
		return nil, fmt.Errorf("caelusetcd: read the members of %s: %w", s.Prefix(), err)
	}
	reports := map[string]Report{}
	for _, kv := range reply.Kvs {
		id := strings.TrimPrefix(string(kv.Key), s.MemberKey(""))
		if reports[id], err = Decode[Report](kv.Value); err != nil {
			return nil, fmt.Errorf("caelusetcd: member %s: %w", id, err)
		}
	}
	return reports, nil
}
