package credential

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/glovebox/glovebox/internal/record/store"
)

// The key is never in the database, so a dump or a backup of that holds no
// value. Servers that share a database must each be given it.
const (
	keyVariable = "GLOVEBOX_CREDENTIAL_KEY"
	keyFile     = "credential.key"
	keySize     = 32
)

type key struct {
	id   string
	aead cipher.AEAD
}

// loadKey reads the key, which must be the one that id names, if id is set.
func loadKey(home, id string) (*key, error) {
	source, text := keyVariable, os.Getenv(keyVariable)
	fix := fmt.Sprintf("copy %s from where the credentials were set, or put its content in %s; if it is lost, remove them and set them again", keyFile, keyVariable)
	if text == "" {
		source = filepath.Join(home, keyFile)
		content, err := os.ReadFile(source)
		if err != nil {
			return nil, fmt.Errorf("%w; %s", err, fix)
		}
		text = string(content)
	}
	raw, err := hex.DecodeString(strings.TrimSpace(strings.TrimPrefix(text, "\uFEFF")))
	if err != nil || len(raw) != keySize {
		return nil, fmt.Errorf("%s must hold %d hexadecimal digits, as from `openssl rand -hex %d`", source, 2*keySize, keySize)
	}
	k := &key{id: store.Digest(append([]byte("glovebox credential key\n"), raw...))[:16]}
	if id != "" && id != k.id {
		return nil, fmt.Errorf("%s is not the key that this store's credentials are encrypted with; %s", source, fix)
	}
	block, err := aes.NewCipher(raw)
	if err != nil {
		return nil, err
	}
	k.aead, err = cipher.NewGCMWithRandomNonce(block)
	return k, err
}

// createKey makes the key file unless there is a key. The file appears whole or not at all.
func createKey(home string) error {
	path := filepath.Join(home, keyFile)
	if _, err := os.Lstat(path); !errors.Is(err, os.ErrNotExist) || os.Getenv(keyVariable) != "" {
		return nil
	}
	if err := os.MkdirAll(home, 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(home, keyFile+".*") // readable by its owner alone
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	raw := make([]byte, keySize)
	rand.Read(raw)
	_, err = fmt.Fprintf(f, "%x\n", raw)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}

// binding is authenticated with the value, so whoever can write the database
// but has no key cannot point a credential at another host.
func binding(c store.Credential) []byte { return fmt.Appendf(nil, "%q %q", c.Name, c.Hosts) }

func (k *key) seal(c *store.Credential, value string) {
	c.KeyID, c.Sealed = k.id, k.aead.Seal(nil, nil, []byte(value), binding(*c))
}

func (k *key) open(c store.Credential) (string, error) {
	value, err := k.aead.Open(nil, nil, c.Sealed, binding(c))
	if err != nil {
		return "", fmt.Errorf("read credential %s: it has been changed in the store; set it again", c.Name)
	}
	return string(value), nil
}
