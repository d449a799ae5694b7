package e2b

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// maxSignedPath is Linux's PATH_MAX. It keeps a stranger from having much text hashed for every grant.
const maxSignedPath = 4096

// transferRoute is sandboxRoute for a route that also takes a URL which is signed for an operation.
func (s *server) transferRoute(pattern, operation string, handle handler) {
	s.uncheckedRoute(pattern, func(w http.ResponseWriter, r *http.Request) error { return s.transfer(w, r, operation, handle) })
}

func (s *server) transfer(w http.ResponseWriter, r *http.Request, operation string, handle handler) error {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return refuse(http.StatusBadRequest, "the query is malformed: %.100s", err)
	} else if err := checkUser(query.Get("username")); err != nil {
		return err
	}
	if r.Header.Get("X-Access-Token") != "" {
		return s.inSandbox(w, r, handle)
	}
	// Such a URL is meant to be handed to a page of any site. No cookie counts here, so that gives nothing away.
	w.Header().Set("Access-Control-Allow-Origin", "*")
	g, err := s.signer(query, operation)
	if err != nil {
		return err
	}
	return s.under(g, w, r, handle)
}

// allowPages answers a browser that asks whether a page may send a signed URL something other than a form.
func allowPages(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Access-Control-Allow-Origin", "*")
	w.Header().Set("Access-Control-Allow-Headers", "Content-Type, Content-Encoding")
	w.WriteHeader(http.StatusNoContent)
}

// signer returns the grant whose access token has signed a URL. Nothing else in it names the sandbox.
func (s *server) signer(query url.Values, operation string) (signer grant, _ error) {
	given, signed := strings.CutPrefix(query.Get("signature"), "v1_")
	if !signed {
		return signer, refuse(http.StatusUnauthorized, "send X-Access-Token, or use a URL that uploadUrl() or downloadUrl() has signed")
	}
	before, after := query.Get("path")+":"+operation+":"+query.Get("username")+":", ""
	expiry, err := strconv.ParseInt(query.Get("signature_expiration"), 10, 64)
	if err == nil {
		after = ":" + strconv.FormatInt(expiry, 10)
	}
	if len(query.Get("path")) <= maxSignedPath {
		s.grants.Range(func(_, value any) bool {
			g := value.(grant)
			sum := sha256.Sum256([]byte(before + g.accessToken + after))
			if hmac.Equal([]byte(base64.RawStdEncoding.EncodeToString(sum[:])), []byte(given)) {
				signer = g
			}
			return signer.sandbox == ""
		})
	}
	switch {
	case signer.sandbox == "":
		return signer, refuse(http.StatusUnauthorized, "invalid signature, or its sandbox has ended")
	case after != "" && expiry < time.Now().Unix():
		return signer, refuse(http.StatusUnauthorized, "signature is already expired") // clients compare these words
	}
	return signer, nil
}
