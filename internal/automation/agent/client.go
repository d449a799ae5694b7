package agent

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	defaultTimeout = 2 * time.Minute
	maxReply       = 4 << 20
	maxPause       = time.Minute
)

// Endpoint is the operator's model server. No workflow file can name another.
type Endpoint struct {
	// URL is the base, before /chat/completions.
	URL, Key string
	// Model, when set, is used whatever a workflow file asks for. ModelFrom names the setting.
	Model, ModelFrom string
	// Timeout bounds one request. Zero is two minutes.
	Timeout time.Duration
	// Retries is how often a request is repeated after a 408, a 429, a 5xx or a broken connection.
	Retries int
	// MaxTurns, when set, caps every agent's own limit.
	MaxTurns int
}

// errNotConfigured is wrapped by errors that only the operator can fix.
var errNotConfigured = errors.New("no model is set up")

func (e *Endpoint) address() (*url.URL, error) {
	if e.URL == "" {
		return nil, fmt.Errorf("%w: set GLOVEBOX_MODEL_URL (such as http://127.0.0.1:11434/v1), GLOVEBOX_MODEL and, if the server wants one, "+
			"GLOVEBOX_MODEL_KEY; or url, name and key under [model] in glovebox.toml", errNotConfigured)
	}
	u, err := url.Parse(e.URL)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, fmt.Errorf("%w: GLOVEBOX_MODEL_URL, or url under [model], must be like http://127.0.0.1:11434/v1", errNotConfigured)
	}
	u.Path = strings.TrimSuffix(strings.TrimRight(u.Path, "/"), "/chat/completions") + "/chat/completions"
	return u, nil
}

// statusError is an answer other than 200, or a failure that came with one.
type statusError struct {
	status     int
	message    string
	retryAfter time.Duration
}

func (e *statusError) Error() string {
	hint := map[int]string{
		http.StatusUnauthorized: "; check GLOVEBOX_MODEL_KEY",
		http.StatusNotFound:     "; check GLOVEBOX_MODEL, and that GLOVEBOX_MODEL_URL is a base URL such as …/v1",
	}[e.status]
	return fmt.Sprintf("the server answered %d: %.500q%s", e.status, e.message, hint)
}

// post sends a request, again if that may help, and returns the reply's body.
func (e *Endpoint) post(ctx context.Context, r *request) (body []byte, attempts int, err error) {
	data, err := json.Marshal(r)
	if err != nil {
		return nil, 0, err
	}
	for attempts = 1; ; attempts++ {
		if body, err = e.postOnce(ctx, data); err == nil || attempts > e.Retries || !passing(err) {
			return body, attempts, err
		}
		pause := min(250*time.Millisecond<<min(attempts, 8), maxPause)
		pause -= rand.N(pause / 2)
		if status, ok := errors.AsType[*statusError](err); ok && status.retryAfter >= 0 {
			if pause = status.retryAfter; pause > maxPause {
				return nil, attempts, fmt.Errorf("%w; it asks to wait %v", err, pause)
			}
		}
		select {
		case <-ctx.Done():
			return nil, attempts, context.Cause(ctx)
		case <-time.After(pause):
		}
	}
}

// passing reports whether a failure may be gone in a moment. A stall is not
// taken for one: repeating it would only multiply the wait.
func passing(err error) bool {
	if status, ok := errors.AsType[*statusError](err); ok {
		return status.status == http.StatusRequestTimeout || status.status == http.StatusTooManyRequests || status.status >= 500 && !status.lacksTools()
	}
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op != "dial" || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

func (e *Endpoint) postOnce(ctx context.Context, data []byte) ([]byte, error) {
	address, err := e.address()
	if err != nil {
		return nil, err
	}
	timeout := cmp.Or(e.Timeout, defaultTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no answer within %v; GLOVEBOX_MODEL_TIMEOUT sets this limit", timeout))
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, address.String(), bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	if password, ok := address.User.Password(); ok {
		req.SetBasicAuth(address.User.Username(), password)
	} else if e.Key != "" {
		req.Header.Set("Authorization", "Bearer "+e.Key)
	}
	// No redirect is followed, so the key and the prompt go to this server alone.
	response, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), fmt.Errorf("reach %s (GLOVEBOX_MODEL_URL): %w", address.Host, err))
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReply+1))
	switch {
	case err != nil:
		return nil, cmp.Or(context.Cause(ctx), fmt.Errorf("read the reply: %w", err))
	case len(body) > maxReply:
		return nil, fmt.Errorf("the reply is larger than %d MiB", maxReply>>20)
	case len(e.Key) >= 16: // shorter ones are stand-ins such as "ollama", and ordinary words
		body = bytes.ReplaceAll(body, []byte(e.Key), []byte("[key]"))
	}
	if fault := readFault(body); fault != nil || response.StatusCode != http.StatusOK {
		return nil, e.refusal(response, body, cmp.Or(fault, &serverFault{}))
	}
	return body, nil
}

func (e *Endpoint) refusal(response *http.Response, body []byte, fault *serverFault) error {
	err := &statusError{response.StatusCode, cmp.Or(fault.text(), strings.TrimSpace(string(body))), fault.retryDelay()}
	if err.status == http.StatusOK {
		err.status = fault.status()
	}
	if len(e.Key) >= 8 {
		err.message = strings.ReplaceAll(err.message, e.Key, "[key]")
	}
	after := response.Header.Get("Retry-After")
	if seconds, bad := strconv.ParseUint(after, 10, 31); bad == nil {
		err.retryAfter = time.Duration(seconds) * time.Second
	} else if at, bad := http.ParseTime(after); bad == nil {
		err.retryAfter = max(time.Until(at), 0)
	}
	return err
}

func (e *statusError) mentions(words ...string) bool {
	message := strings.ToLower(e.message)
	for _, word := range words {
		if strings.Contains(message, word) {
			return true
		}
	}
	return false
}

func (e *statusError) rejects(words ...string) bool {
	return (e.status == http.StatusBadRequest || e.status == http.StatusUnprocessableEntity) && e.mentions(words...)
}

// lacksTools knows that llama.cpp says so with a 500.
func (e *statusError) lacksTools() bool {
	return e.rejects("tool", "function") && !e.mentions("schema", "context length") || e.mentions("tool") && e.mentions("support", "--jinja")
}
