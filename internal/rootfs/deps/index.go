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
func CheckIndex(x spec.Index) error {
	_, _, err := parseIndex(withDefaults(x))
	return err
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
