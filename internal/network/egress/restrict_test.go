package egress

import (
	"net/netip"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/spec"
)

func TestARestrictionCutsAConnectionThatIsOpen(t *testing.T) {
	for name, r := range map[string]*spec.Restriction{"only": {Only: []string{}}, "host": {Deny: []string{"example.com"}}, "range": {Deny: []string{"127.0.0.0/8"}}} {
		t.Run(name, func(t *testing.T) {
			eachPath(t, func(t *testing.T, p path) {
				v := p.upgrade(t, time.Hour, echo)
				if err := v.proxy.Restrict(&spec.Restriction{Deny: []string{"other.example"}}); err != nil || ping(v) != nil {
					t.Fatalf("a restriction of another host cut it: %v", err)
				}
				if err := v.proxy.Restrict(r); err != nil || ping(v) == nil {
					t.Errorf("it still carries bytes: %v", err)
				}
			})
		})
	}
}

func TestADeniedRangeHoldsForEachAddressOfAName(t *testing.T) {
	r, err := parseRestriction(&spec.Restriction{Deny: []string{"192.0.2.0/24", "::ffff:198.51.100.0/120", "2001:db8::1"}})
	if err != nil {
		t.Fatal(err)
	}
	other := netip.MustParseAddr("203.0.113.1")
	for address, denied := range map[string]bool{"192.0.2.9": true, "198.51.100.9": true, "2001:db8::1": true, "192.0.3.1": false, "2001:db8::2": false} {
		if err := r.checkAddresses(target{}, []netip.Addr{other, netip.MustParseAddr(address)}); (err != nil) != denied {
			t.Errorf("%s: %v", address, err)
		}
	}
	if r.checkAddresses(target{}, nil) == nil {
		t.Error("a name whose addresses are unknown passed")
	}
}
