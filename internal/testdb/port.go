package testdb

import (
	"fmt"
	"math/rand/v2"
	"net"
)

// listenLoopback listens on a free port below the range that the kernel gives to
// outgoing connections, so that none of them takes it while its owner is down.
func listenLoopback() (l net.Listener, err error) {
	const first, count = 12000, 20000
	for range 100 {
		if l, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", first+rand.IntN(count))); err == nil {
			return l, nil
		}
	}
	return nil, fmt.Errorf("find a free loopback port: %w", err)
}

func freeAddr() (string, error) {
	l, err := listenLoopback()
	if err != nil {
		return "", err
	}
	return l.Addr().String(), l.Close()
}
