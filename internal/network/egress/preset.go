package egress

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/glovebox/glovebox/internal/spec"
)

// presets names the hosts that the usual package managers download from.
var presets = map[string][]string{
	"@pypi":   {"pypi.org", "files.pythonhosted.org"},
	"@npm":    {"registry.npmjs.org", "registry.yarnpkg.com"},
	"@crates": {"crates.io", "index.crates.io", "static.crates.io"},
	// The module proxy redirects large modules to Google's storage.
	"@go": {"proxy.golang.org", "sum.golang.org", "storage.googleapis.com"},
	"@github": {
		"github.com", "api.github.com", "codeload.github.com",
		"raw.githubusercontent.com", "objects.githubusercontent.com", "release-assets.githubusercontent.com",
	},
}

// Expand returns a copy of a list of rules, with each preset's hosts, on port 443, in its place.
// A policy is expanded before it is digested, so that an approval is for hosts, whatever a later version's preset holds.
// An unknown preset stays, and ParseRule says what is wrong with it.
func Expand(rules []string) []string {
	expanded := slices.Clone(rules)[:0]
	for _, rule := range rules {
		at := strings.LastIndexByte(strings.TrimRight(rule, " "), ' ') + 1
		methods := strings.TrimLeft(rule[:at], " ")
		hosts, known := presets[strings.TrimSpace(rule[at:])]
		if !known {
			expanded = append(expanded, rule)
		}
		for _, host := range hosts {
			if rule := methods + host + ":443"; !slices.Contains(expanded, rule) {
				expanded = append(expanded, rule)
			}
		}
	}
	return expanded
}

// ExpandPolicy is Expand for each of a policy's lists.
func ExpandPolicy(p spec.Policy) spec.Policy {
	p.Allow, p.Ask, p.Deny = Expand(p.Allow), Expand(p.Ask), Expand(p.Deny)
	return p
}

func unknownPreset() error {
	return fmt.Errorf("not a preset that can be used here; an allow list takes %s", strings.Join(slices.Sorted(maps.Keys(presets)), ", "))
}
