// Package audit checks the store's hash chain, and signs its head so that a
// copy kept elsewhere can vouch for everything up to it.
package audit

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
)

// Head is the signed end of the chain at one moment. Key and Signature are
// Ed25519, in base64.
type Head struct {
	Seq       int64  `json:"seq"`
	Hash      string `json:"hash"`
	Time      string `json:"time"`
	Key       string `json:"key"`
	Signature string `json:"signature"`
}

func (h Head) message() []byte {
	return fmt.Appendf(nil, "glovebox audit head v1\n%d\n%s\n%s\n", h.Seq, h.Hash, h.Time)
}

// Log is a store's chain, with the key that signs it.
type Log struct {
	store   *store.Store
	keyFile string
}

// New returns the log of a store. Its key is a file in home, so that a copy of
// the database alone cannot sign.
func New(s *store.Store, home string) *Log {
	return &Log{store: s, keyFile: filepath.Join(home, "audit.key")}
}

// Head signs the chain as it now ends, making the key on first use.
func (l *Log) Head(ctx context.Context) (Head, error) {
	// A durable entry of its own, so that no power cut can take back what was signed.
	var last store.Link
	var key ed25519.PrivateKey
	err := l.store.WriteDurable(ctx, func(tx *store.Tx) (err error) {
		if err := l.checkKey(ctx, tx.Reader); err != nil {
			return err
		}
		if key, err = l.adoptKey(ctx, tx); err != nil {
			return err
		}
		if err := tx.Audit(ctx, store.Event{Kind: "audit.signed", Actor: store.System().String(), Subject: publicKey(key)}); err != nil {
			return err
		}
		last, err = tx.LastLink(ctx)
		return err
	})
	if err != nil {
		return Head{}, fmt.Errorf("sign the audit head: %w", err)
	}
	h := Head{Seq: last.Seq, Hash: last.Hash, Time: time.Now().UTC().Format(time.RFC3339), Key: publicKey(key)}
	h.Signature = base64.StdEncoding.EncodeToString(ed25519.Sign(key, h.message()))
	return h, nil
}

// ErrKey says that this machine lacks the key that signs the store's heads.
var ErrKey = errors.New("audit.key is not the key that has signed this store's heads")

// CheckKey says why Head would refuse to sign. A store has one key, so that any
// of its servers can verify what another has signed.
func (l *Log) CheckKey(ctx context.Context) error { return l.checkKey(ctx, l.store.Reader) }

func (l *Log) checkKey(ctx context.Context, r store.Reader) error {
	want, err := r.AuditKey(ctx)
	if err != nil || want == "" {
		return err
	}
	key, err := l.readKey()
	if errors.Is(err, os.ErrNotExist) || err == nil && publicKey(key) != want {
		return fmt.Errorf("%w; copy it from the machine that has %s or, if it is lost, run `glovebox audit export --new-key`", ErrKey, want)
	}
	return err
}

// ReplaceKey makes this machine's key the store's, whichever it had.
func (l *Log) ReplaceKey(ctx context.Context) error {
	return l.store.Write(ctx, func(tx *store.Tx) error {
		_, err := l.adoptKey(ctx, tx)
		return err
	})
}

func (l *Log) adoptKey(ctx context.Context, tx *store.Tx) (ed25519.PrivateKey, error) {
	key, err := l.readKey()
	if errors.Is(err, os.ErrNotExist) {
		key, err = l.createKey()
	}
	if err != nil {
		return nil, err
	}
	return key, tx.SetAuditKey(ctx, publicKey(key))
}

// ParseHead reads a head as it was exported, alone or after the entries.
func ParseHead(text []byte) (Head, error) {
	var h Head
	documents := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(text, []byte("\ufeff"))))
	for documents.More() {
		h = Head{}
		if err := documents.Decode(&h); err != nil {
			return h, fmt.Errorf("it is not JSON in UTF-8 as `glovebox audit export` writes it: %w", err)
		}
	}
	if h.Signature == "" {
		return h, errors.New("it does not end with a signed head; `glovebox audit export` writes one")
	}
	return h, nil
}

// checkSignature says what is wrong with a head. The key that it carries counts
// only if it is the trusted one or, with none given, this machine's own.
func (l *Log) checkSignature(h Head, trusted string) (problem string, err error) {
	if trusted == "" {
		own, err := l.readKey()
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return "", err
		} else if err == nil {
			trusted = publicKey(own)
		}
	}
	if h.Key != trusted {
		return "the head was signed with a key that is not this machine's; if you trust that key, name it", nil
	}
	key, _ := base64.StdEncoding.DecodeString(h.Key)
	signature, _ := base64.StdEncoding.DecodeString(h.Signature)
	if len(key) != ed25519.PublicKeySize || !ed25519.Verify(key, h.message(), signature) {
		return "the head's signature is wrong: it has been changed since it was exported", nil
	}
	return "", nil
}

func publicKey(key ed25519.PrivateKey) string {
	return base64.StdEncoding.EncodeToString(key.Public().(ed25519.PublicKey))
}

func (l *Log) readKey() (ed25519.PrivateKey, error) {
	text, err := os.ReadFile(l.keyFile)
	if err != nil {
		return nil, err
	}
	if block, _ := pem.Decode(text); block != nil {
		parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
		if key, ok := parsed.(ed25519.PrivateKey); ok {
			return key, nil
		}
	}
	return nil, fmt.Errorf("%s is not an Ed25519 key in PEM; restore it, or remove it to start a new one", l.keyFile)
}

func (l *Log) createKey() (ed25519.PrivateKey, error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(l.keyFile), 0o700); err != nil {
		return nil, err
	}
	f, err := os.CreateTemp(filepath.Dir(l.keyFile), "audit.key-")
	if err != nil {
		return nil, err
	}
	defer os.Remove(f.Name())
	if err := errors.Join(pem.Encode(f, &pem.Block{Type: "PRIVATE KEY", Bytes: der}), f.Sync(), f.Close()); err != nil {
		return nil, err
	}
	// A link never replaces, so two processes that race end up with one key.
	if err := os.Link(f.Name(), l.keyFile); err != nil && !errors.Is(err, os.ErrExist) {
		return nil, err
	}
	return l.readKey()
}
