package egress

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"

	"github.com/glovebox/glovebox/internal/spec"
)

const (
	// maxHeldBody bounds a body that is read whole. In base64 it still fits in one approval.
	maxHeldBody = 10 << 20
	// maxBuffered bounds those of one sandbox together.
	maxBuffered = 12 * maxHeldBody
)

// wholeBody reads a request's body into memory, once, and leaves a copy in its place.
type wholeBody struct {
	req      *http.Request
	buffered *atomic.Int64
	content  []byte
	reserved int64
}

func (b *wholeBody) read() (_ []byte, err error) {
	if b.content != nil || b.req.Body == nil || b.req.Body == http.NoBody {
		return b.content, nil
	}
	tooLarge := fmt.Errorf("it is larger than the %d MiB that can be held", maxHeldBody>>20)
	if b.req.ContentLength > maxHeldBody {
		return nil, tooLarge
	} else if b.reserved = b.req.ContentLength; b.reserved <= 0 {
		b.reserved = maxHeldBody
	}
	if b.buffered.Add(b.reserved) > maxBuffered {
		return nil, errors.New("too many large bodies are held already")
	}
	content, err := io.ReadAll(io.LimitReader(b.req.Body, maxHeldBody+1))
	if failed, ok := errors.AsType[bodyError](err); ok {
		err = failed
	} else if err != nil {
		err = errors.New("it did not arrive whole")
	} else if len(content) > maxHeldBody {
		err = tooLarge
	}
	if err != nil {
		b.req.Body = io.NopCloser(bodyError{err}) // or its rest could be taken for all of it
		return nil, err
	}
	b.buffered.Add(int64(len(content)) - b.reserved)
	b.content, b.reserved, b.req.Body = content, int64(len(content)), io.NopCloser(bytes.NewReader(content))
	return content, nil
}

// bodyError stands in for a body that could not be read whole.
type bodyError struct{ error }

func (e bodyError) Read([]byte) (int, error) { return 0, e }

func (b *wholeBody) release() { b.buffered.Add(-b.reserved) }

// framing are the headers that follow from the URL and the body, or concern one connection.
var framing = []string{"Host", "Content-Length", "Transfer-Encoding", "Trailer", "Expect", "Connection", "Upgrade", "Keep-Alive", "Te", "Proxy-Authorization", "Proxy-Connection"}

func secretName(name string) string { return "{{secret:" + name + "}}" }

// basicBegin and basicEnd enclose Basic credentials that are shown decoded, since a secret is in them.
const basicBegin, basicEnd = "Basic base64(", ")"

// named puts the names of secrets in place of their placeholders.
func (p *Proxy) named(text string) string {
	for _, s := range p.secrets {
		text = strings.ReplaceAll(text, s.placeholder, secretName(s.Name))
	}
	return text
}

// toHeld writes a request down, for a person to read.
func (p *Proxy) toHeld(req *http.Request, to target, body []byte) (spec.HeldRequest, error) {
	held := spec.HeldRequest{Method: req.Method, URL: addressOf(req, to), Headers: []spec.Header{}}
	exact := utf8.ValidString(held.URL)
	if len(p.secretsFor(to)) > 0 { // the person sees the headers as they will go
		req = req.Clone(req.Context())
		askForWholeReply(req.Header)
	}
	for _, name := range slices.Sorted(maps.Keys(req.Header)) {
		for _, value := range req.Header[name] {
			if slices.Contains(framing, name) || name == "User-Agent" && value == "" {
				continue
			}
			if token, basic := strings.CutPrefix(value, "Basic "); basic {
				if pair, err := base64.StdEncoding.DecodeString(token); err == nil && p.named(string(pair)) != string(pair) {
					value = basicBegin + string(pair) + basicEnd
				}
			}
			held.Headers, exact = append(held.Headers, spec.Header{Name: name, Value: p.named(value)}), exact && utf8.ValidString(value)
		}
	}
	if !exact {
		return held, errors.New("its URL or a header is not UTF-8, so a person could not be shown it exactly")
	}
	// Text with many escapes would be longer in JSON than base64 is.
	if text, _ := json.Marshal(string(body)); utf8.Valid(body) && bytes.IndexByte(body, 0) < 0 && len(text) <= maxHeldBody*4/3 {
		held.Body = string(body)
	} else {
		held.Binary = body
	}
	return held, nil
}

// addressOf leaves out a port that goes without saying.
func addressOf(req *http.Request, to target) string {
	return req.URL.Scheme + "://" + strings.TrimSuffix(to.String(), fmt.Sprint(":", defaultPort(req.URL.Scheme))) + req.URL.RequestURI()
}

// fromHeld makes the request that a person has approved. Its secrets are still names.
func fromHeld(ctx context.Context, held spec.HeldRequest) (*http.Request, error) {
	body := append([]byte(held.Body), held.Binary...)
	req, err := http.NewRequestWithContext(ctx, held.Method, held.URL, bytes.NewReader(body))
	switch {
	case err != nil:
		return nil, err
	case held.Method == "" || held.Method == http.MethodConnect:
		return nil, errors.New("it needs a method, other than CONNECT")
	case req.URL.User != nil || req.URL.Fragment != "" || req.URL.Host == "" || strings.Contains(held.URL, " "):
		return nil, errors.New("its URL needs a host, and takes no user, fragment or space")
	case held.Body != "" && held.Binary != nil || len(body) > maxHeldBody:
		return nil, fmt.Errorf("it takes either body or body_base64, of at most %d MiB", maxHeldBody>>20)
	}
	for _, h := range held.Headers {
		if !httpguts.ValidHeaderFieldName(h.Name) || !httpguts.ValidHeaderFieldValue(h.Value) || slices.Contains(framing, http.CanonicalHeaderKey(h.Name)) {
			return nil, fmt.Errorf("its header %.60q is malformed, or is one that Glovebox sets", h.Name)
		}
		req.Header.Add(h.Name, h.Value)
	}
	if req.Header["User-Agent"] == nil {
		req.Header.Set("User-Agent", "") // or Go adds its own
	}
	return req, nil
}

// unname puts the placeholders back in a request's headers.
func (p *Proxy) unname(header http.Header) {
	for _, values := range header {
		for i, value := range values {
			for _, s := range p.secrets {
				values[i] = strings.ReplaceAll(values[i], secretName(s.Name), s.placeholder)
			}
			if pair, basic := strings.CutPrefix(values[i], basicBegin); basic && values[i] != value {
				values[i] = "Basic " + base64.StdEncoding.EncodeToString([]byte(strings.TrimSuffix(pair, basicEnd)))
			}
		}
	}
}

// CheckEdit says why a reviewer's version of a request cannot be sent under these rules.
func (a *Access) CheckEdit(edited spec.HeldRequest) error {
	req, err := fromHeld(context.Background(), edited)
	if err == nil && req.Method != strings.ToUpper(req.Method) {
		return errors.New("its method must be in capitals")
	} else if err == nil {
		_, err = a.Judge(req)
	}
	return err
}

// changesOnRetry are the headers in which clients count their attempts, or trace each one.
var changesOnRetry = []string{"X-Stainless-Retry-Count", "Amz-Sdk-Request", "Traceparent", "Sentry-Trace"}

// identity is the same for a request and its retries.
func identity(held spec.HeldRequest) (sum [sha256.Size]byte) {
	held.Headers = slices.DeleteFunc(slices.Clone(held.Headers), func(h spec.Header) bool { return slices.Contains(changesOnRetry, h.Name) })
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(held) // texts and bytes always encode
	return [sha256.Size]byte(hash.Sum(nil))
}
