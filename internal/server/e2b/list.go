package e2b

import (
	"cmp"
	"context"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/service/sandboxes"
)

type sandboxInfo struct {
	sandboxIdentity
	State      string            `json:"state"`
	StartedAt  time.Time         `json:"startedAt"`
	EndAt      time.Time         `json:"endAt"`
	Metadata   map[string]string `json:"metadata,omitempty"`
	CPUCount   int               `json:"cpuCount"`
	MemoryMB   int64             `json:"memoryMB"`
	DiskSizeMB int64             `json:"diskSizeMB"`
	Internet   *bool             `json:"allowInternetAccess"`
	Network    networkOptions    `json:"network,omitzero"`
	Lifecycle  struct {
		OnTimeout  string `json:"onTimeout"`
		AutoResume bool   `json:"autoResume"`
	} `json:"lifecycle"`
}

func (b ownSandbox) state() string {
	if b.Suspended() {
		return "paused"
	}
	return "running"
}

// cpuCount is whole, as the SDKs' types have it.
func (b ownSandbox) cpuCount() int { return int(math.Ceil(b.Policy.Limits.CPUs)) }

func (b ownSandbox) diskSize() int64 {
	if b.Disk != nil {
		return b.Disk.MaxBytes
	}
	return b.Policy.Limits.Scratch
}

func (s *server) describeSandbox(r *http.Request, b ownSandbox) sandboxInfo {
	info := sandboxInfo{
		sandboxIdentity: s.identify(r, b), State: b.state(), StartedAt: b.CreatedAt, EndAt: b.Timeout.At, Metadata: b.Metadata,
		CPUCount: b.cpuCount(), MemoryMB: b.Policy.Limits.Memory >> 20, DiskSizeMB: b.diskSize() >> 20,
		Internet: b.settings.Internet, Network: b.settings.Network,
	}
	if b.Suspended() {
		info.EndAt = b.ExpiresAt
	}
	if info.Lifecycle.OnTimeout, info.Lifecycle.AutoResume = "pause", b.Timeout.WakeOnUse; b.Timeout.Action == store.TimeoutDelete {
		info.Lifecycle.OnTimeout = "kill"
	}
	return info
}

func (s *server) showSandbox(w http.ResponseWriter, r *http.Request, b ownSandbox) error {
	// The Python SDK reads the access token from here too.
	return reply(w, http.StatusOK, struct {
		sandboxInfo
		AccessToken string `json:"envdAccessToken"`
	}{s.describeSandbox(r, b), s.grantAccess(r, b).AccessToken})
}

// ownSandboxes lists the caller's, oldest first.
func (s *server) ownSandboxes(ctx context.Context, filter sandboxes.Filter) (own []ownSandbox, _ error) {
	all, err := s.Sandboxes.List(ctx, runs.CallerOf(ctx), filter)
	for _, b := range all {
		if one, is := asOwn(runs.CallerOf(ctx), b); is {
			own = append(own, one)
		}
	}
	return own, err
}

// readQuery refuses unknown parameters, so that no filter of a newer SDK is ignored in silence.
func readQuery(r *http.Request, known ...string) (url.Values, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, refuse(http.StatusBadRequest, "the query is malformed")
	}
	for name := range query {
		if !slices.Contains(known, name) {
			return nil, badParameter(name, "one of "+strings.Join(known, ", "))
		}
	}
	return query, nil
}

func badParameter(name, want string) error {
	return refuse(http.StatusBadRequest, "the parameter %.40q must be %s", name, want)
}

// metadataFilter reads a query within a query, whose keys and values the SDKs have escaped once more.
func metadataFilter(text string) (map[string]string, error) {
	pairs, err := url.ParseQuery(text)
	filter := map[string]string{}
	for key, values := range pairs {
		key, badKey := url.PathUnescape(key)
		value, badValue := url.PathUnescape(values[0])
		filter[key], err = value, cmp.Or(err, badKey, badValue)
	}
	if err != nil {
		return nil, badParameter("metadata", "escaped pairs such as a=1&b=2")
	}
	return filter, nil
}

func (s *server) listSandboxes(w http.ResponseWriter, r *http.Request) error {
	query, err := readQuery(r, "metadata", "state", "startedAfter", "template", "order", "limit", "nextToken")
	if err != nil {
		return err
	}
	metadata, err := metadataFilter(query.Get("metadata"))
	states := strings.Split(cmp.Or(strings.Join(query["state"], ","), "running,paused"), ",")
	order, name := cmp.Or(query.Get("order"), "desc"), query.Get("template")
	after, badTime := time.Parse(time.RFC3339, cmp.Or(query.Get("startedAfter"), time.Time{}.Format(time.RFC3339)))
	switch {
	case err != nil:
		return err
	case slices.ContainsFunc(states, func(state string) bool { return state != "running" && state != "paused" }):
		return badParameter("state", "running, paused or both")
	case order != "asc" && order != "desc":
		return badParameter("order", "asc or desc")
	case badTime != nil:
		return badParameter("startedAfter", "a time such as 2030-01-31T12:00:00Z")
	}
	all, err := s.ownSandboxes(r.Context(), sandboxes.Filter{Metadata: metadata})
	if err != nil {
		return err
	}
	all = slices.DeleteFunc(all, func(b ownSandbox) bool {
		return !slices.Contains(states, b.state()) || b.CreatedAt.Before(after) || name != "" && name != b.settings.Template
	})
	return replyPage(w, query, "sbx", order == "asc", all, func(b ownSandbox) string { return b.ID }, func(b ownSandbox) any { return s.describeSandbox(r, b) })
}

const maxPage = 100

// replyPage answers with the items that come after the query's nextToken. That is the ID of the last
// item before, and IDs sort by age, so nothing is skipped or repeated when items come and go between pages.
func replyPage[T any](w http.ResponseWriter, query url.Values, kind string, oldestFirst bool, all []T, id func(T) string, describe func(T) any) error {
	last := query.Get("nextToken")
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(maxPage)))
	if err != nil || limit < 1 || limit > maxPage {
		return badParameter("limit", "between 1 and "+strconv.Itoa(maxPage))
	} else if last != "" && !store.IsID(kind, last) {
		return badParameter("nextToken", "the X-Next-Token of the page before")
	}
	direction := -1
	if oldestFirst {
		direction = 1
	}
	all = slices.DeleteFunc(all, func(item T) bool { return last != "" && strings.Compare(id(item), last) != direction })
	slices.SortFunc(all, func(a, b T) int { return direction * strings.Compare(id(a), id(b)) })
	if len(all) > limit {
		all = all[:limit]
		w.Header().Set("X-Next-Token", id(all[limit-1]))
	}
	page := make([]any, len(all))
	for i, item := range all {
		page[i] = describe(item)
	}
	return reply(w, http.StatusOK, page)
}
