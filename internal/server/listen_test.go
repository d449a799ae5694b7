package server

import (
	"net"
	"testing"
)

func TestLinksNeverLeadToEveryInterface(t *testing.T) {
	for ip, want := range map[string]string{"::": "127.0.0.1:8750", "0.0.0.0": "127.0.0.1:8750", "::1": "[::1]:8750"} {
		if got := reachable(&net.TCPAddr{IP: net.ParseIP(ip), Port: 8750}); got != want {
			t.Errorf("%s gave %s", ip, got)
		}
	}
}
