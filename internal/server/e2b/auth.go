package e2b

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/token"
	"github.com/glovebox/glovebox/internal/server/api"
	"github.com/glovebox/glovebox/internal/service/runs"
)

const keyPrefix = "e2b_"

// Key spells a token as some clients insist: "e2b_" and hexadecimal digits.
func Key(secret string) string { return keyPrefix + hex.EncodeToString([]byte(secret)) }

// secretOf takes a token in either spelling.
func secretOf(r *http.Request) string {
	key := strings.TrimSpace(r.Header.Get("X-API-Key"))
	if digits, found := strings.CutPrefix(key, keyPrefix); found {
		secret, _ := hex.DecodeString(digits) // what is left of a malformed one is no token
		return string(secret)
	}
	return key
}

// callerOf returns the caller of a request whose key is a token that may run code.
func (s *server) callerOf(r *http.Request) (runs.Caller, error) {
	t, err := token.Check(r.Context(), s.Store, secretOf(r))
	if err != nil {
		return runs.Caller{}, fmt.Errorf("%w; E2B_API_KEY must be one from `glovebox token create NAME --role run`", err)
	} else if caller := t.Caller("e2b"); caller.Can(store.RoleRun) {
		return caller, nil
	}
	return runs.Caller{}, refuse(http.StatusUnauthorized, "this needs a token with the role run, and this one has %s", t.Role)
}

// grant lets whoever has a sandbox's access token use that sandbox, as the token that created it.
type grant struct {
	sandbox, accessToken string
	// tokenDigest finds the creator's token again, so that revoking it ends the grant.
	tokenDigest string
	ports       *portOptions
}

// grants are by sandbox. They are only in memory, since checking a signed URL takes
// the access token itself, and the store holds nothing that would let its reader in.
type grants struct {
	sync.Map
	// pruned is when those of ended sandboxes were last dropped, in seconds of Unix time.
	pruned atomic.Int64
}

// add is for the request that creates a sandbox or connects to it. Each gives the same access token, also after a restart.
func (all *grants) add(r *http.Request, sandbox string, ports portOptions) grant {
	secret := []byte(secretOf(r))
	mac := hmac.New(sha256.New, secret)
	mac.Write([]byte("E2B access to " + sandbox))
	g := grant{sandbox, hex.EncodeToString(mac.Sum(nil)), store.Digest(secret), &ports}
	all.Store(sandbox, g)
	return g
}

const pruneInterval = 10 * time.Second

// pruneGrants now and then drops the grants of the sandboxes that have ended with no call here, as by their timeout.
func (s *server) pruneGrants(ctx context.Context) {
	last := s.grants.pruned.Load()
	if time.Since(time.Unix(last, 0)) < pruneInterval || !s.grants.pruned.CompareAndSwap(last, time.Now().Unix()) {
		return
	}
	ended := map[any]bool{} // listed first, so that a sandbox which is created meanwhile is not among them
	for id := range s.grants.Range {
		ended[id] = true
	}
	open, err := s.Store.OpenSandboxes(ctx)
	if err != nil {
		return // the next time will do
	}
	for _, b := range open {
		delete(ended, b.ID)
	}
	for id := range ended {
		s.grants.Delete(id)
	}
}

// trafficToken opens a sandbox's ports and the routes of its contexts. Every sandbox is given
// one, public or not, since the code interpreter's SDK sends no other token to those routes.
func (g grant) trafficToken() string { return store.Digest([]byte("ports of " + g.accessToken)) }

var errNoGrant = errors.New("it has ended or, if the server has restarted, needs Sandbox.connect")

// grantFor returns the grant whose access token a request has shown or, if that is enough, whose traffic token.
func (s *server) grantFor(r *http.Request, orTraffic bool) (grant, error) {
	found, known := s.grants.Load(recordID(r.Header.Get("E2b-Sandbox-Id")))
	if !known {
		return grant{}, notRunning(errNoGrant)
	} else if g := found.(grant); hmac.Equal([]byte(g.accessToken), []byte(r.Header.Get("X-Access-Token"))) {
		return g, nil
	} else if orTraffic && hmac.Equal([]byte(g.trafficToken()), []byte(r.Header.Get("E2B-Traffic-Access-Token"))) {
		return g, nil
	}
	return grant{}, refuse(http.StatusUnauthorized, "X-Access-Token is not this sandbox's access token")
}

// inSandbox authenticates a call into a sandbox, and passes it on with a context that ends if its token is revoked.
func (s *server) inSandbox(w http.ResponseWriter, r *http.Request, handle handler) error {
	g, err := s.grantFor(r, false)
	if err != nil {
		return err
	}
	return s.under(g, w, r, handle)
}

func (s *server) under(g grant, w http.ResponseWriter, r *http.Request, handle handler) error {
	if name, _, named := r.BasicAuth(); named {
		if err := checkUser(name); err != nil {
			return err
		}
	}
	return s.asCreator(g, w, r, handle)
}

// asCreator passes a request on as the token that created the sandbox, if that still works and the sandbox can take a call.
func (s *server) asCreator(g grant, w http.ResponseWriter, r *http.Request, handle handler) error {
	ctx := r.Context()
	t, err := token.CheckDigest(ctx, s.Store, g.tokenDigest)
	if err != nil {
		return err
	} else if err := s.Sandboxes.Ready(ctx, t.Caller("e2b"), g.sandbox); err != nil {
		return err
	}
	r, err = api.Open(r.WithContext(context.WithValue(ctx, sandboxKey{}, g.sandbox)), t.Caller("e2b"))
	if err != nil {
		return err
	}
	r, stop := api.UntilRevoked(r, func() error {
		_, err := token.CheckDigest(ctx, s.Store, g.tokenDigest)
		return err
	})
	defer stop()
	return handle(w, r)
}

type sandboxKey struct{}

// target returns who has called into a sandbox, and which.
func target(ctx context.Context) (caller store.Caller, sandbox string) {
	sandbox, _ = ctx.Value(sandboxKey{}).(string)
	return runs.CallerOf(ctx), sandbox
}

// The one user of a sandbox. Commands and relative paths start at its home.
const user, home = "user", "/home/user"

func checkUser(name string) error {
	if name == "" || name == user {
		return nil
	}
	return notOffered(fmt.Sprintf("the user %.40q", name), "all runs as `user`, who can pip install and npm install, and the rest belongs in the profile's image")
}
