package store

import (
	"context"
	"time"
)

// Peer is a server, as the other servers of its store know it. URL is empty if it has given
// no address, and Home names the GLOVEBOX_HOME whose disks it can start.
type Peer struct{ Owner, URL, Home string }

// Peers returns the servers that have announced themselves. Some may have died since.
func (r Reader) Peers(ctx context.Context) ([]Peer, error) {
	return list(ctx, r, func(row scanner) (p Peer, err error) {
		err = row.Scan(&p.Owner, &p.URL, &p.Home)
		return p, err
	}, "peers.all")
}

// Announce tells the other servers where this one is, and forgets those that have died.
// Call it again from time to time: one that was only cut off is forgotten too, and Health goes by its write.
func (s *Store) Announce(ctx context.Context, url, home string) (err error) {
	defer func() { s.announced.Store(&err) }()
	peers, err := s.Peers(ctx)
	if err != nil {
		return err
	}
	var dead []string
	for _, peer := range peers {
		if alive, err := s.Alive(ctx, peer.Owner); err != nil {
			return err
		} else if !alive {
			dead = append(dead, peer.Owner)
		}
	}
	return s.Write(ctx, func(tx *Tx) error {
		for _, owner := range dead {
			if _, err := tx.exec(ctx, "peers.drop", owner); err != nil {
				return err
			}
		}
		_, err := tx.exec(ctx, "peers.add", s.owner, url, home, time.Now().UnixMicro())
		return err
	})
}
