package credential

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
)

const value = "sk_canary_5f2a9c"

var operator = store.Caller{ID: "local", Name: "operator"}

func newVault(t *testing.T, o store.Options) *Vault {
	t.Setenv(keyVariable, "")
	v := New(storetest.Open(t, o), o.Home)
	if err := v.Set(t.Context(), operator, "Pay", []string{"API.pay.test", "127.0.0.1:8080"}, "\uFEFF"+value+"\r\n"); err != nil {
		t.Fatal(err)
	}
	return v
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) || strings.Contains(err.Error(), value) {
		t.Errorf("got the error %v, want %q and no value", err, text)
	}
}

func TestACredentialGoesOnlyToItsHosts(t *testing.T) {
	storetest.EachPlace(t, func(t *testing.T, o store.Options) {
		v := newVault(t, o)
		for _, to := range []string{"api.pay.test:443", "API.PAY.TEST:8443", "127.0.0.1:8080"} {
			if got, err := v.Value(t.Context(), "Pay", to); got != value {
				t.Errorf("%s got %q, %v", to, got, err)
			}
		}
		for _, to := range []string{"pay.test:443", "x.api.pay.test:443", "api.pay.test.other.test:443", "127.0.0.1:8081", "api.pay.test", ""} {
			_, err := v.Value(t.Context(), "Pay", to)
			wantError(t, err, "is not sent to")
		}
		if err := v.Remove(t.Context(), operator, "Pay"); err != nil {
			t.Fatal(err)
		}
		for _, name := range []string{"Pay", "a\x00"} {
			_, err := v.Value(t.Context(), name, "api.pay.test:443")
			if !errors.Is(err, store.ErrNotFound) || !errors.Is(v.Remove(t.Context(), operator, name), store.ErrNotFound) {
				t.Errorf("%q gave %v", name, err)
			}
		}
	})
}

func TestNoFileHoldsTheValue(t *testing.T) {
	home := t.TempDir()
	newVault(t, store.Options{Home: home})
	files, _ := filepath.Glob(filepath.Join(home, "*.*"))
	for _, file := range files {
		if content, _ := os.ReadFile(file); bytes.Contains(content, []byte(value)) {
			t.Errorf("%s holds the value", file)
		}
	}
	if info, err := os.Stat(filepath.Join(home, keyFile)); len(files) < 2 || err != nil || (runtime.GOOS != "windows" && info.Mode() != 0o600) {
		t.Errorf("the files are %v, and the key is %v, %v", files, info, err)
	}
}

func TestWritingTheDatabaseCannotRebindACredential(t *testing.T) {
	o := store.Options{Home: t.TempDir()}
	v := newVault(t, o)
	if _, err := storetest.Raw(t, o).Exec(`UPDATE credentials SET hosts = '["other.test"]'`); err != nil {
		t.Fatal(err)
	}
	_, err := v.Value(t.Context(), "Pay", "other.test:443")
	wantError(t, err, "changed in the store")
}

func TestASecondServerNeedsTheSameKey(t *testing.T) {
	first := newVault(t, store.Options{Home: t.TempDir()})
	second := New(first.store, t.TempDir())
	for key, want := range map[string]string{"": "copy credential.key", strings.Repeat("ab", keySize): "is not the key", "short": "64 hexadecimal"} {
		t.Setenv(keyVariable, key)
		_, err := second.Value(t.Context(), "Pay", "api.pay.test:443")
		wantError(t, err, want)
		wantError(t, second.Set(t.Context(), operator, "Mail", []string{"mail.test"}, value), want)
	}
	key, _ := os.ReadFile(filepath.Join(first.home, keyFile))
	t.Setenv(keyVariable, string(key))
	if got, err := second.Value(t.Context(), "Pay", "api.pay.test:443"); got != value {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestABadCredentialIsRefusedAndTheOldOneKept(t *testing.T) {
	v := newVault(t, store.Options{Home: t.TempDir()})
	for _, c := range []struct{ name, host, value, want string }{
		{"my key", "a.test", value, "letters, digits"},
		{"Pay", "*.pay.test", value, "exact hosts"},
		{"Pay", "https://a.test/v1", value, "credential Pay:"},
		{"Pay", "a.test", " \n", "is empty"},
		{"Pay", "a.test", value + "\nX-Other: 1", "one line"},
		{"Pay", "a.test", strings.Repeat(value, MaxValue), "at most"},
	} {
		wantError(t, v.Set(t.Context(), operator, c.name, []string{c.host}, c.value), c.want)
	}
	wantError(t, v.Set(t.Context(), operator, "Pay", nil, value), "--host")
	if got, err := v.Value(t.Context(), "Pay", "api.pay.test:443"); got != value {
		t.Errorf("got %q, %v", got, err)
	}
}
