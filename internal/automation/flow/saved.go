package flow

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/glovebox/glovebox/internal/jsonshape"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/spec"
)

// validName admits what is safe in a URL's path, a terminal and either database.
func validName(name string) bool {
	return strings.Trim(name, ".") != "" && name == Name(name)
}

// Name turns a title or a file's name into one that a workflow can have.
func Name(title string) string {
	name := strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) || r == '/' {
			return '-'
		}
		return r
	}, title)
	return strings.TrimSpace(strings.ToValidUTF8(name[:min(len(name), maxLabel)], ""))
}

func mayManage(caller store.Caller) error {
	if !caller.Can(store.RoleAdmin) {
		return fmt.Errorf("%w: only an admin can save or remove a workflow", runs.ErrForbidden)
	}
	return nil
}

// Addition is a workflow file to save.
type Addition struct {
	Name     string
	Workflow *Workflow
	// Profile, when empty, is that of the latest version, or else the default one. So no gate goes unasked.
	Profile string
	// After, when set, must still be the latest version, so that an edit undoes nobody else's.
	After int
}

// Add saves a workflow as the next version of a name, and schedules its cron nodes. It also returns
// the version before, if there is one. The same file under the same profile is the same version.
func (e *Engine) Add(ctx context.Context, caller store.Caller, add Addition) (saved, before store.Flow, err error) {
	if err := mayManage(caller); err != nil {
		return saved, before, err
	}
	name, w := add.Name, add.Workflow
	if !validName(name) {
		return saved, before, spec.Invalid("name", "must be 1 to %d bytes of printable text with no slash", maxLabel)
	}
	err = e.Store.Write(ctx, func(tx *store.Tx) (err error) {
		if before, err = latestNamed(ctx, tx.Reader, name); err != nil {
			return err
		} else if add.After != 0 && add.After != before.Version {
			return fmt.Errorf("%w: this changes version %d, and the latest is now %d; make the change again in that one", runs.ErrConflict, add.After, before.Version)
		}
		profile, err := e.Runs.Profile(caller, cmp.Or(add.Profile, before.Profile))
		if err != nil {
			return err
		} else if before.Source == w.digest && before.Profile == profile.Name {
			saved = before
			return nil
		}
		saved = store.Flow{Name: name, Version: before.Version + 1, Profile: profile.Name, Source: w.digest, CreatedAt: time.Now().UTC(), CreatedBy: caller.String()}
		if validName(w.alias) {
			saved.Alias = w.alias
		}
		detail := map[string]string{"version": strconv.Itoa(saved.Version), "source": saved.Source, "profile": saved.Profile}
		if before.Version > 0 && before.Profile != saved.Profile {
			detail["previous_profile"] = before.Profile
		}
		return errors.Join(tx.AddFlow(ctx, saved, w.source), schedule(ctx, tx, name, w),
			tx.Audit(ctx, store.Event{Kind: "flow.saved", Actor: caller.String(), Subject: name, Detail: detail}))
	})
	return saved, before, err
}

// latestNamed returns the zero value if no workflow has the name. Another's alias does not count.
func latestNamed(ctx context.Context, r store.Reader, name string) (store.Flow, error) {
	latest, err := r.Flow(ctx, name, 0)
	if errors.Is(err, store.ErrNotFound) || err == nil && latest.Name != name {
		return store.Flow{}, nil
	}
	return latest, err
}

// maxVersions is how many versions are listed. Older ones can still be read by their number.
const maxVersions = 200

// Versions lists the versions of a saved workflow, newest first.
func (e *Engine) Versions(ctx context.Context, name string) ([]store.Flow, error) {
	latest, err := e.find(ctx, name, 0)
	if err != nil {
		return nil, err
	}
	return e.Store.FlowVersions(ctx, latest.Name, maxVersions)
}

// Remove forgets a saved workflow and stops its schedule. Open runs go on.
func (e *Engine) Remove(ctx context.Context, caller store.Caller, name string) error {
	if err := mayManage(caller); err != nil {
		return err
	}
	saved, err := e.find(ctx, name, 0)
	if err != nil {
		return err
	}
	return e.Store.Write(ctx, func(tx *store.Tx) error {
		return errors.Join(tx.RemoveFlow(ctx, saved.Name), tx.Audit(ctx, store.Event{Kind: "flow.removed", Actor: caller.String(), Subject: saved.Name}))
	})
}

func (e *Engine) find(ctx context.Context, name string, version int) (store.Flow, error) {
	saved, err := store.Flow{}, store.ErrNotFound
	if validName(name) {
		saved, err = e.Store.Flow(ctx, name, version)
	}
	if errors.Is(err, store.ErrNotFound) {
		err = fmt.Errorf("saved workflow %.80q: %w", name, err)
		if version != 0 {
			err = fmt.Errorf("version %d of %w", version, err)
		}
	}
	return saved, err
}

// Saved returns a version of a saved workflow. Version 0 is the latest.
func (e *Engine) Saved(ctx context.Context, name string, version int) (store.Flow, *Workflow, error) {
	saved, err := e.find(ctx, name, version)
	if err != nil {
		return saved, nil, err
	}
	w, err := e.workflow(ctx, saved.Source)
	return saved, w, err
}

// WorkflowOf returns the file that a run was started from.
func (e *Engine) WorkflowOf(ctx context.Context, caller store.Caller, id string) (*Workflow, error) {
	head, err := e.Head(ctx, caller, id)
	if err != nil {
		return nil, err
	}
	return e.workflow(ctx, head.Source)
}

// InputOf returns the body that started a run.
func (e *Engine) InputOf(ctx context.Context, caller store.Caller, id string) (json.RawMessage, error) {
	head, err := e.headToRead(ctx, caller, id)
	if err != nil {
		return nil, err
	}
	o, err := readOrigin(ctx, e.Store.Reader, head)
	return jsonshape.Member(o.Request, "body"), err
}

// Listing is a saved workflow with the state of its schedule.
type Listing struct {
	store.Flow
	NextTick time.Time `json:"next_tick,omitzero"`
	// Lapses are the latest ticks that started no run, newest first.
	Lapses []store.FlowLapse `json:"lapses"`
}

// Listing adds its schedule to a saved workflow.
func (e *Engine) Listing(ctx context.Context, saved store.Flow) (Listing, error) {
	listing := Listing{Flow: saved}
	ticks, err := e.Store.FlowTicks(ctx, saved.Name)
	if err != nil {
		return listing, err
	}
	if len(ticks) > 0 {
		listing.NextTick = ticks[0].Due
	}
	listing.Lapses, err = e.Store.FlowLapses(ctx, saved.Name)
	return listing, err
}

// Listings returns the latest version of each saved workflow, by name.
func (e *Engine) Listings(ctx context.Context) ([]Listing, error) {
	all, err := e.Store.Flows(ctx)
	listings := make([]Listing, len(all))
	for i := 0; i < len(all) && err == nil; i++ {
		listings[i], err = e.Listing(ctx, all[i])
	}
	return listings, err
}
