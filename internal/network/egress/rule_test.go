package egress

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
)

func TestRulesMatch(t *testing.T) {
	for _, c := range []struct {
		rule, host string
		port       int
		want       bool
	}{
		{"api.example.com", "api.example.com", 8443, true},
		{" API.Example.com. ", "api.example.COM.", 443, true},
		{"api.example.com", "api.example.com.evil.test", 443, false},
		{"example.com", "api.example.com", 443, false},
		{"api.example.com:443", "api.example.com", 80, false},
		{"*.example.com", "a.b.example.com", 443, true},
		{"*.example.com", "example.com", 443, false},
		{"*.example.com", "notexample.com", 443, false},
		{"*.example.com", "a.example.com", 22, false},
		{"*.example.com:22", "a.example.com", 22, true},
		{"*", "example.com", 80, true},
		{"*", "example.com", 25, false},
		{"*", "2130706433", 80, false},
		{"*", "0x7f000001", 80, false},
		{"bücher.example", "xn--bcher-kva.example", 443, true},
		{"my_service", "my_service", 80, true},
		{"public:8080", "public", 8080, true},
		{"127.0.0.1:80", "::ffff:127.0.0.1", 80, true},
		{"::1", "0:0:0:0:0:0:0:1", 80, true},
		{"[::1]:80", "::1", 81, false},
	} {
		rule, err := ParseRule(c.rule)
		if got := rule.Matches(c.host, c.port); err != nil || got != c.want {
			t.Errorf("%q matches %s port %d = %v, %v; want %v", c.rule, c.host, c.port, got, err, c.want)
		}
	}
}

func TestBadRulesSayWhy(t *testing.T) {
	for text, want := range map[string]string{
		"": "not a host", "a b": "not a host", "a..b": "not a host", "\xa4": "not a host", "api.*.com": "not a host", "*example.com": "not a host",
		"127.1": "not a host", "fe80::1%eth0": "not a host", "https://example.com": "no scheme", "10.0.0.0/8": "mask",
		"a:0": "port", "a:65536": "port", "a:http": "port", "a:": "port", "*.10.0.0.1": "wildcard", "169.254.1.1": "never",
	} {
		if _, err := ParseRule(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseRule(%q) = %v, want %q", text, err, want)
		}
	}
}

func TestAddressesNeedTheRightRule(t *testing.T) {
	for want, addresses := range map[class]string{
		public: "8.8.8.8 172.32.0.1 2606:4700::1111 ::ffff:8.8.8.8 64:ff9b::808:808",
		private: "127.0.0.1 127.9.9.9 ::1 10.0.0.1 172.16.0.1 192.168.1.1 100.64.0.1 198.18.0.1 fd12::1 ::ffff:10.0.0.1 " +
			"64:ff9b::a00:1 2002:a00:1:: 2001::1 ::10.0.0.1",
		forbidden: "169.254.169.254 ::ffff:169.254.169.254 64:ff9b::a9fe:a9fe fe80::1 fe80::1%eth0 0.0.0.0 :: 224.0.0.1 " +
			"ff02::1 255.255.255.255 fd00:ec2::254 100.100.100.200 168.63.129.16",
	} {
		for text := range strings.FieldsSeq(addresses) {
			// The public address beside it must not make a name pass.
			resolved := []netip.Addr{netip.MustParseAddr("8.8.4.4"), netip.MustParseAddr(text)}
			wild, exact := checkAddresses(Rule{}, target{}, resolved), checkAddresses(Rule{exact: true}, target{}, resolved)
			if (wild == nil) != (want == public) || (exact == nil) != (want != forbidden) {
				t.Errorf("%s: under a wildcard %v, under an exact rule %v", text, wild, exact)
			}
		}
	}
}

func TestACallerCanOnlyNarrowTheAllowlist(t *testing.T) {
	for _, c := range []struct{ ceiling, asked, want string }{
		{"api.example.com", "API.example.com:443", "api.example.com:443"},
		{"*.example.com", "*.eu.example.com", "*.eu.example.com"},
		{"*.example.com", "db.example.com", "public:db.example.com"},
		{"*", "db.internal:443", "public:db.internal:443"},
		{"* db.internal", "db.internal", "db.internal"},
		{"", "example.com", ""},
		{"api.example.com:443", "api.example.com", ""},
		{"*.example.com", "*", ""},
		{"*", "example.com:22", ""},
		{"*", "localhost", ""},
		{"*", "10.0.0.1", ""},
		{"public:db.internal", "db.internal", "public:db.internal"},
	} {
		got, err := Narrow(strings.Fields(c.ceiling), []string{c.asked})
		if !slices.Equal(got, strings.Fields(c.want)) || (err == nil) != (c.want != "") {
			t.Errorf("Narrow(%q, %q) = %q, %v; want %q", c.ceiling, c.asked, got, err, c.want)
		}
	}
}

// FuzzHostRules checks that a rule survives printing, and that narrowing never widens.
func FuzzHostRules(f *testing.F) {
	f.Add("*.example.com", "a.example.com:443", "A.example.com.", uint16(443))
	f.Add("*:8080", "*.b:8080", "ａ.b", uint16(8080))
	f.Add("[::1]", "::1", "0::1", uint16(1))
	f.Add("*", "public:public:80", "public", uint16(80))
	f.Fuzz(func(t *testing.T, ceiling, asked, host string, port uint16) {
		limit, err := ParseRule(ceiling)
		if err != nil {
			return
		}
		if again, err := ParseRule(limit.String()); err != nil || again != limit {
			t.Fatalf("%q prints as %q, which reads as %#v, %v", ceiling, limit, again, err)
		}
		granted, err := Narrow([]string{ceiling}, []string{asked})
		if err != nil {
			return
		}
		rule, err := ParseRule(granted[0])
		if err != nil || rule.Exact() && !limit.Exact() || rule.Matches(host, int(port)) && !limit.Matches(host, int(port)) {
			t.Fatalf("under %q, %q was granted %q (%v), which reaches further", ceiling, asked, granted, err)
		}
	})
}
