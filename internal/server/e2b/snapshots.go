package e2b

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/runs"
)

// template is what a sandbox starts from. An empty Profile is the caller's default one.
type template struct {
	store.Template
	snapshot string
}

func templateOf(snapshot *store.Snapshot) template {
	return template{*cmp.Or(snapshot.Template, &store.Template{}), snapshot.ID}
}

// with returns the template with more variables.
func (t template) with(env map[string]string) template {
	if t.Env = maps.Clone(t.Env); t.Env == nil {
		t.Env = env
	} else {
		maps.Copy(t.Env, env)
	}
	return t
}

// findTemplate takes a name for a profile, else for one of the caller's snapshots, else for a default.
func (s *server) findTemplate(ctx context.Context, name string) (template, error) {
	if slices.Contains(s.Profiles(), name) {
		return template{Template: store.Template{Profile: name}}, nil
	}
	found, err := s.snapshotsNamed(ctx, name)
	switch {
	case err != nil:
		return template{}, err
	case len(found) > 0:
		return templateOf(found[0]), nil
	case slices.Contains(defaultTemplates, name):
		return template{}, nil
	}
	return template{}, refuse(http.StatusNotFound, "template %.100q not found; a template is a profile of glovebox.toml or one of this key's snapshots, and `base` is the default profile", name)
}

func (s *server) showTemplate(w http.ResponseWriter, r *http.Request) error {
	if _, err := s.findTemplate(r.Context(), r.PathValue("name")); err != nil {
		return err
	}
	return reply(w, http.StatusOK, map[string]any{"templateID": r.PathValue("name"), "public": false})
}

// ownSnapshots lists the caller's, newest first.
func (s *server) ownSnapshots(ctx context.Context, keep func(*store.Snapshot) bool) ([]*store.Snapshot, error) {
	all, err := s.Sandboxes.Snapshots(ctx, runs.CallerOf(ctx))
	return slices.DeleteFunc(all, func(one *store.Snapshot) bool { return one.Caller.ID != runs.CallerOf(ctx).ID || !keep(one) }), err
}

// snapshotsNamed finds more than one only while a snapshot is being replaced.
func (s *server) snapshotsNamed(ctx context.Context, name string) ([]*store.Snapshot, error) {
	return s.ownSnapshots(ctx, func(one *store.Snapshot) bool { return one.ID == name || snapshotID(one) == withoutDefaultTag(name) })
}

func withoutDefaultTag(name string) string { return strings.TrimSuffix(name, ":default") }

// snapshotID is a snapshot's name if it has one, so that it leads to whichever snapshot took that name last.
func snapshotID(snapshot *store.Snapshot) string {
	return cmp.Or(templateOf(snapshot).Name, snapshot.ID)
}

func describeSnapshot(snapshot *store.Snapshot) any {
	names := []string{}
	if name := templateOf(snapshot).Name; name != "" {
		names = append(names, name)
	}
	return map[string]any{"snapshotID": snapshotID(snapshot), "names": names}
}

var snapshotName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\w[\w./-]{0,127}(:[\w.-]{1,64})?$`) })

func (s *server) createSnapshot(w http.ResponseWriter, r *http.Request, b ownSandbox) error {
	var in struct {
		memoryOption
		Name string `json:"name"`
	}
	err := readBody(r, &in)
	ctx, name := r.Context(), withoutDefaultTag(in.Name)
	switch {
	case err != nil:
		return err
	case in.Memory != nil && *in.Memory:
		return notOffered("snapshots of memory", "use the mode 'filesystem', or pause the sandbox to keep its processes")
	case in.Name != "" && (!snapshotName().MatchString(name) || store.IsID("snap", name)):
		return refuse(http.StatusBadRequest, "a snapshot's name is up to 128 letters, digits and any of _ . / -, with an optional :TAG")
	case name == "tags" || slices.Contains(s.Profiles(), name):
		return refuse(http.StatusBadRequest, "the name %s is taken by a profile or a route; choose another", name)
	}
	made, err := s.Sandboxes.SnapshotAsTemplate(ctx, runs.CallerOf(ctx), b.ID, name)
	if err != nil {
		return err
	}
	named, err := s.snapshotsNamed(ctx, snapshotID(made))
	if err == nil && len(named) > 1 {
		err = s.dropSnapshots(ctx, named[1:]...)
	}
	if err != nil {
		return err
	}
	return reply(w, http.StatusCreated, describeSnapshot(made))
}

func (s *server) dropSnapshots(ctx context.Context, all ...*store.Snapshot) error {
	for _, one := range all {
		if err := s.Sandboxes.DeleteSnapshot(context.WithoutCancel(ctx), runs.CallerOf(ctx), one.ID); err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
	}
	return nil
}

func (s *server) listSnapshots(w http.ResponseWriter, r *http.Request) error {
	query, err := readQuery(r, "sandboxID", "name", "limit", "nextToken")
	if err != nil {
		return err
	}
	source, name := recordID(query.Get("sandboxID")), query.Get("name")
	all, err := s.ownSnapshots(r.Context(), func(one *store.Snapshot) bool {
		untagged, _, _ := strings.Cut(snapshotID(one), ":")
		return (source == "" || source == one.Sandbox) && (name == "" || name == untagged || withoutDefaultTag(name) == snapshotID(one))
	})
	if err != nil {
		return err
	}
	return replyPage(w, query, "snap", false, all, func(one *store.Snapshot) string { return one.ID }, describeSnapshot)
}

func (s *server) deleteSnapshot(w http.ResponseWriter, r *http.Request) error {
	name := r.PathValue("name")
	found, err := s.snapshotsNamed(r.Context(), name)
	switch {
	case err != nil:
		return err
	case len(found) > 0:
		return noContent(w, s.dropSnapshots(r.Context(), found...))
	case slices.Contains(s.Profiles(), name) || slices.Contains(defaultTemplates, name):
		return notOffered("deleting a profile", "the operator removes it from glovebox.toml")
	}
	return refuse(http.StatusNotFound, "this key has no snapshot %.100q", name)
}

const maxForks = 20

// forkSandbox starts sandboxes from a snapshot that lasts only as long as that takes. Each succeeds or fails alone.
func (s *server) forkSandbox(w http.ResponseWriter, r *http.Request, b ownSandbox) error {
	in := struct {
		timeoutOption
		Count int `json:"count"`
	}{Count: 1}
	if err := readBody(r, &in); err != nil {
		return err
	} else if in.Count < 1 || in.Count > maxForks {
		return refuse(http.StatusBadRequest, "count must be between 1 and %d", maxForks)
	}
	ctx := r.Context()
	snapshot, err := s.Sandboxes.SnapshotAsTemplate(ctx, runs.CallerOf(ctx), b.ID, "")
	if err != nil {
		return err
	}
	timeout := &store.Timeout{LengthMS: in.length().Milliseconds(), Action: b.Timeout.Action, WakeOnUse: b.Timeout.WakeOnUse}
	b.settings.IdempotencyKey, b.settings.RequestDigest = "", ""
	results := make([]map[string]any, in.Count)
	for i := range results {
		if fork, err := s.startSandbox(ctx, templateOf(snapshot), b.Metadata, timeout, b.settings); err == nil {
			results[i] = map[string]any{"sandbox": s.grantAccess(r, fork)}
		} else {
			status, message := s.explain(http.Header{}, err)
			results[i] = map[string]any{"error": map[string]any{"code": status, "message": message}}
		}
	}
	if err := s.dropSnapshots(ctx, snapshot); err != nil { // the caller must still learn of the forks
		s.Log.Error("delete the snapshot of a fork", "snapshot", snapshot.ID, "error", err)
	}
	return reply(w, http.StatusCreated, results)
}
