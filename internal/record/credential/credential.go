// Package credential keeps the values that workflows send to outside services.
// Each is encrypted, and is given out only for the hosts that the operator bound
// it to. No error or event of this package holds a value.
package credential

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/glovebox/glovebox/internal/network/egress"
	"github.com/glovebox/glovebox/internal/record/store"
)

// MaxValue is the most bytes that a value may have.
const MaxValue = 16 << 10

// Vault is the credentials of one store.
type Vault struct {
	store *store.Store
	home  string
}

// New returns the vault of a store, whose key is in the environment or under home.
func New(s *store.Store, home string) *Vault { return &Vault{store: s, home: home} }

// Set stores a value for exact hosts, each with an optional port, in place of
// any other of its name. Space around the value is dropped.
func (v *Vault) Set(ctx context.Context, by store.Caller, name string, hosts []string, value string) error {
	hosts, err := Check(name, hosts)
	if err != nil {
		return err
	}
	value = strings.TrimSpace(strings.TrimPrefix(value, "\uFEFF"))
	if value == "" {
		return fmt.Errorf("set credential %s: the value is empty; give it on standard input", name)
	}
	if len(value) > MaxValue || !utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl) {
		return fmt.Errorf("set credential %s: the value must be one line of UTF-8 text, of at most %d bytes", name, MaxValue)
	}
	c := store.Credential{Name: name, Hosts: hosts, UpdatedAt: time.Now()}
	return v.store.WriteDurable(ctx, func(tx *store.Tx) error {
		key, err := v.keyForWriting(ctx, tx, name)
		if err != nil {
			return fmt.Errorf("set credential %s: %w", name, err)
		}
		key.seal(&c, value)
		if err := tx.SaveCredential(ctx, c); err != nil {
			return err
		}
		return tx.Audit(ctx, store.Event{Kind: "credential.set", Actor: by.String(), Subject: name,
			Detail: map[string]string{"hosts": strings.Join(hosts, " ")}})
	})
}

// keyForWriting refuses to let a store's credentials come under two keys, which
// no server could then read all of. Writes are serial, so one process makes the key.
func (v *Vault) keyForWriting(ctx context.Context, tx *store.Tx, name string) (*key, error) {
	others, err := tx.Credentials(ctx)
	if err != nil {
		return nil, err
	}
	others = slices.DeleteFunc(others, func(c store.Credential) bool { return c.Name == name })
	if len(others) > 0 {
		return loadKey(v.home, others[0].KeyID)
	}
	if err := createKey(v.home); err != nil {
		return nil, err
	}
	return loadKey(v.home, "")
}

// CheckKey says why this process cannot read the store's credentials, if it has any.
func (v *Vault) CheckKey(ctx context.Context) error {
	all, err := v.store.Credentials(ctx)
	if err != nil || len(all) == 0 {
		return err
	}
	if _, err := loadKey(v.home, all[0].KeyID); err != nil {
		return fmt.Errorf("read the credentials: %w", err)
	}
	return nil
}

// Check says what is wrong with a name and its hosts, or returns the hosts in their normal form.
func Check(name string, hosts []string) (normal []string, err error) {
	if !validName(name) {
		return nil, fmt.Errorf("credential %.80q: a name has up to 64 letters, digits and underscores, and starts with no digit", name)
	}
	if len(hosts) == 0 {
		return nil, fmt.Errorf("credential %s: name the host that it may be sent to, with --host", name)
	}
	for _, host := range hosts {
		rule, err := egress.ParseRule(host)
		if err != nil {
			return nil, fmt.Errorf("credential %s: %w", name, err)
		}
		if !rule.Exact() {
			return nil, fmt.Errorf("credential %s: it goes to exact hosts, not to %s; repeat --host for each", name, rule)
		}
		normal = append(normal, rule.String())
	}
	slices.Sort(normal)
	return slices.Compact(normal), nil
}

// validName admits what $credentials.NAME can spell.
func validName(name string) bool {
	for i, r := range name {
		if r != '_' && !unicode.IsLetter(r) && (i == 0 || !unicode.IsDigit(r)) {
			return false
		}
	}
	return name != "" && len(name) <= 64
}

// Value returns a credential for a request to hostPort, if it is bound to that.
// The caller must keep it out of results, logs and errors, and off redirects.
func (v *Vault) Value(ctx context.Context, name, hostPort string) (string, error) {
	c, err := store.Credential{}, store.ErrNotFound
	if validName(name) {
		c, err = v.store.Credential(ctx, name)
	}
	if errors.Is(err, store.ErrNotFound) {
		return "", fmt.Errorf("credential %.80q: %w; store it with `glovebox credential set NAME --host HOST`", name, err)
	} else if err != nil {
		return "", err
	}
	if !bound(c, hostPort) {
		return "", fmt.Errorf("credential %s is not sent to %.100q: it is bound to %s", name, hostPort, strings.Join(c.Hosts, ", "))
	}
	key, err := loadKey(v.home, c.KeyID)
	if err != nil {
		return "", fmt.Errorf("read credential %s: %w", name, err)
	}
	return key.open(c)
}

func bound(c store.Credential, hostPort string) bool {
	host, portText, err := net.SplitHostPort(hostPort)
	port, _ := strconv.Atoi(portText)
	return err == nil && slices.ContainsFunc(c.Hosts, func(text string) bool {
		rule, err := egress.ParseRule(text)
		return err == nil && rule.Matches(host, port)
	})
}

// Remove deletes a credential.
func (v *Vault) Remove(ctx context.Context, by store.Caller, name string) error {
	err := store.ErrNotFound
	if validName(name) {
		err = v.store.WriteDurable(ctx, func(tx *store.Tx) error {
			if err := tx.DropCredential(ctx, name); err != nil {
				return err
			}
			return tx.Audit(ctx, store.Event{Kind: "credential.removed", Actor: by.String(), Subject: name})
		})
	}
	if err != nil {
		return fmt.Errorf("remove credential %.80q: %w", name, err)
	}
	return nil
}
