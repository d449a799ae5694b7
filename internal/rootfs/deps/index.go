package deps

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/glovebox/glovebox/internal/network/egress"
	"github.com/glovebox/glovebox/internal/spec"
)

func withDefaults(x spec.Index) spec.Index {
	x.URL = cmp.Or(strings.TrimSpace(x.URL), "https://pypi.org/simple")
	x.MaxAge = cmp.Or(x.MaxAge, 24*time.Hour)
	x.CacheSize = cmp.Or(x.CacheSize, 5<<30)
	x.Timeout = cmp.Or(x.Timeout, 5*time.Minute)
	x.Memory = cmp.Or(x.Memory, 2<<30)
	return x
}

// CheckIndex says what is wrong with the settings, if anything.
func CheckIndex(x spec.Index, pinned ...spec.PinnedIndex) error {
	_, err := parseSources(withDefaults(x), pinned)
	return err
}

// source is an index. A pinned one has the normal names of its packages.
type source struct {
	url      *url.URL
	user     *url.Userinfo
	packages []string
}

func parseSources(x spec.Index, pinned []spec.PinnedIndex) ([]source, error) {
	address, user, err := parseIndex(x)
	if err != nil {
		return nil, err
	}
	sources, taken := []source{{url: address, user: user}}, map[string]bool{}
	for n, other := range pinned {
		var s source
		if s.url, s.user, err = parseIndex(spec.Index{URL: strings.TrimSpace(other.URL)}); err != nil {
			return nil, fmt.Errorf("pinned index %d: %w", n+1, err)
		} else if len(other.Packages) == 0 {
			return nil, fmt.Errorf("pinned index %d names no packages", n+1)
		}
		for _, name := range other.Packages {
			r, err := parseLine(name)
			if err != nil || r.text != r.name || taken[r.name] {
				return nil, fmt.Errorf("pinned index %d: %.100q must be a package's name alone, and pinned once", n+1, name)
			}
			s.packages, taken[r.name] = append(s.packages, r.name), true
		}
		sources = append(sources, s)
	}
	return sources, nil
}

// parseIndex returns the index's address, which ends in a slash, apart from its credentials.
func parseIndex(x spec.Index) (*url.URL, *url.Userinfo, error) {
	if !slices.Contains([]string{"", "uv", "pip", "pip-wheel"}, x.Installer) {
		return nil, nil, fmt.Errorf("the installer %.20q is not uv, pip or pip-wheel", x.Installer)
	}
	if x.MaxAge < 0 || x.CacheSize < 0 || x.Timeout < 0 || x.Memory < 0 {
		return nil, nil, errors.New("the index's sizes and times must be positive")
	}
	address, err := url.Parse(x.URL)
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.RawQuery != "" || address.Fragment != "" {
		// The text may hold a password, so the error does not repeat it.
		return nil, nil, errors.New("the index must be a URL such as https://pypi.org/simple, with special characters in a password percent-encoded")
	}
	if rule, err := egress.ParseRule(authority(address)); err != nil {
		return nil, nil, fmt.Errorf("the index: %w", err)
	} else if !rule.Exact() {
		return nil, nil, errors.New("the index must be one host")
	}
	user := address.User
	address.User = nil
	return address.JoinPath("/"), user, nil
}

// authority returns a URL's host with its port spelled out.
func authority(address *url.URL) string {
	host := strings.ToLower(address.Host)
	if address.Port() != "" {
		return host
	}
	return host + map[string]string{"http": ":80", "https": ":443"}[address.Scheme]
}
