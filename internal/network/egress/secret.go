package egress

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"unicode"

	"github.com/glovebox/glovebox/internal/spec"
)

const maxSecret = 16 << 10

// checkSecret says what is wrong with a secret, and never repeats its value.
func checkSecret(s spec.Secret) error {
	rule, err := ParseRule(s.Host)
	switch {
	case s.Name == "" || strings.ContainsAny(s.Name, "=\x00"):
		return fmt.Errorf("secret %.100q: the name must be that of an environment variable", s.Name)
	case err != nil:
		return fmt.Errorf("secret %s: %w", s.Name, err)
	case !rule.exact:
		return fmt.Errorf("secret %s: it goes to one exact host, not to %s", s.Name, rule)
	case strings.TrimSpace(s.Value) == "":
		return fmt.Errorf("secret %s: the value is empty; set that variable in Glovebox's environment", s.Name)
	case len(s.Value) > maxSecret || strings.ContainsFunc(strings.TrimSpace(s.Value), unicode.IsControl):
		return fmt.Errorf("secret %s: the value must be one line of at most %d bytes, to fit in a header", s.Name, maxSecret)
	}
	return nil
}

type secret struct {
	spec.Secret
	rule        Rule
	placeholder string
}

// newSecrets gives a name that is bound to several hosts one placeholder.
func newSecrets(given []spec.Secret) ([]secret, error) {
	var secrets []secret
	placeholders := map[string]string{}
	for _, s := range given {
		if err := checkSecret(s); err != nil {
			return nil, err
		}
		s.Value = strings.TrimSpace(s.Value) // as HTTP would, after which an echo would not match
		rule, _ := ParseRule(s.Host)
		placeholders[s.Name] = cmp.Or(placeholders[s.Name], "glovebox-placeholder-"+rand.Text())
		secrets = append(secrets, secret{s, rule, placeholders[s.Name]})
	}
	return secrets, nil
}

// Placeholder returns the text that stands for a secret in request headers.
func (p *Proxy) Placeholder(name string) string { return p.Placeholders()[name] }

// Placeholders returns them all, by name.
func (p *Proxy) Placeholders() map[string]string {
	all := map[string]string{}
	for _, s := range p.secrets {
		all[s.Name] = s.placeholder
	}
	return all
}

func (p *Proxy) secretsFor(to target) (secrets []secret) {
	for _, s := range p.secrets {
		if s.rule.hasHost(to.host) && s.rule.hasPort(to.port) {
			secrets = append(secrets, s)
		}
	}
	return secrets
}

// askForWholeReply is for a secret's host, whose echo could otherwise pass in pieces or in frames.
func askForWholeReply(header http.Header) {
	for _, name := range []string{"Range", "If-Range", "Upgrade", "Connection"} {
		header.Del(name)
	}
	header.Set("Accept-Encoding", "gzip")
}

// fill returns a copy of the request with the real values in its headers, and
// what to hide in the reply.
func (p *Proxy) fill(req *http.Request, to target, secrets []secret) (*http.Request, redactor, error) {
	req = req.Clone(req.Context())
	askForWholeReply(req.Header)
	// net/http logs the bytes that a host sends after its reply on a connection that is kept.
	req.Close = true

	safe := req.URL.Scheme == "https" || p.plain.names(to) ||
		isLoopback(to.host) && (!p.relayed(to) || isLoopback(p.upstream.Hostname()))
	var hide redactor
	for _, s := range secrets {
		hide = append(hide, spellings(s.Value)...)
		for _, values := range req.Header {
			for i, value := range values {
				filled, encoded := s.replace(value)
				if filled != value && !safe && !s.PlainHTTP {
					return nil, nil, deny(to, "the secret "+s.Name+" is not sent over plain HTTP; use https, or opt in with NAME@http://HOST or network.plain_http", "")
				}
				if values[i] = filled; encoded != "" {
					hide = append(hide, []byte(encoded))
				}
			}
		}
	}
	return req, hide, nil
}

// replace looks inside Basic credentials too, and then also returns their new encoding.
func (s secret) replace(header string) (filled, encoded string) {
	if token, basic := strings.CutPrefix(header, "Basic "); basic {
		if pair, err := base64.StdEncoding.DecodeString(token); err == nil && strings.Contains(string(pair), s.placeholder) {
			encoded = base64.StdEncoding.EncodeToString([]byte(strings.ReplaceAll(string(pair), s.placeholder, s.Value)))
			return "Basic " + encoded, encoded
		}
	}
	return strings.ReplaceAll(header, s.placeholder, s.Value), ""
}
