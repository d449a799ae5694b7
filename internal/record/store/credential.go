package store

import (
	"context"
	"time"
)

// Credential is an encrypted value, and the hosts that it may be sent to.
type Credential struct {
	Name      string    `json:"name"`
	Hosts     []string  `json:"hosts"`
	UpdatedAt time.Time `json:"updated_at"`
	// KeyID tells a wrong key from a damaged row. The key is never in the store.
	KeyID  string `json:"-"`
	Sealed []byte `json:"-"`
}

// SaveCredential adds a credential, or replaces the one of its name.
func (t *Tx) SaveCredential(ctx context.Context, c Credential) error {
	_, err := t.exec(ctx, "credentials.save", c.Name, asJSON{c.Hosts}, micros{&c.UpdatedAt}, c.KeyID, c.Sealed)
	return err
}

// DropCredential deletes a credential.
func (t *Tx) DropCredential(ctx context.Context, name string) error {
	n, err := t.exec(ctx, "credentials.drop", name)
	if err == nil && n == 0 {
		return ErrNotFound
	}
	return err
}

// Credential returns the credential of this name.
func (r Reader) Credential(ctx context.Context, name string) (Credential, error) {
	return scanCredential(r.row(ctx, "credentials.get", name))
}

// Credentials returns every credential, by name.
func (r Reader) Credentials(ctx context.Context) ([]Credential, error) {
	return list(ctx, r, scanCredential, "credentials.all")
}

func scanCredential(row scanner) (c Credential, err error) {
	err = row.Scan(&c.Name, asJSON{&c.Hosts}, micros{&c.UpdatedAt}, &c.KeyID, &c.Sealed)
	return c, err
}
