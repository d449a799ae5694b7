package store

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/glovebox/glovebox/internal/jsonshape"
	"github.com/glovebox/glovebox/internal/spec"
)

// Run is the record of a run. Its files are blobs, held under its ID and OutputsOf it.
type Run struct {
	spec.Result
	Caller  Caller `json:"caller"`
	Profile string `json:"profile"`
	// Parent is the workflow run, kept sandbox or replayed run that this one came from.
	Parent     string    `json:"parent,omitempty"`
	CreatedAt  time.Time `json:"created_at"`
	StartedAt  time.Time `json:"started_at,omitzero"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
	// Approval is the ID of the approval that a held run waits for, or ran under. For a run on a project, it is that of its changes.
	Approval string `json:"approval,omitempty"`
	// Changes is what a run changed in a project, and LeftOut what of that is applied only if a reviewer takes it in.
	Changes []spec.Change `json:"changes,omitzero"`
	LeftOut []spec.Change `json:"left_out,omitempty"`
	// Index is where its packages came from, if not from PyPI.
	Index string `json:"index,omitempty"`
	// PrintedBytes is how much a kept sandbox's command wrote to both streams, before any cut.
	PrintedBytes int64 `json:"printed_bytes,omitempty"`
	// Probe is the latest probe of this engine and policy when the run began.
	Probe   *Probe     `json:"probe,omitempty"`
	Request *RunInputs `json:"request,omitempty"`
	// ErasedAt is when an admin deleted all that the run was given and gave.
	ErasedAt time.Time `json:"erased_at,omitzero"`
}

// RunInputs is all that a run was given, but for the values of secrets.
type RunInputs struct {
	Code string `json:"code"`
	// RawCode is set when the code is not UTF-8, which JSON cannot hold exactly.
	RawCode      []byte            `json:"code_base64,omitempty"`
	Language     string            `json:"language"`
	Name         string            `json:"name,omitempty"`
	Params       json.RawMessage   `json:"params,omitempty"`
	Files        []spec.File       `json:"files,omitempty"`
	Env          map[string]string `json:"env,omitempty"`
	Requirements []string          `json:"requirements,omitempty"`
	NoCache      bool              `json:"no_cache,omitempty"`
	Policy       spec.Policy       `json:"policy"`
	// Argv is set for a command, which has no Code and the Language "command".
	Argv []string `json:"argv,omitempty"`
	// RawArgv is set when an argument is not UTF-8.
	RawArgv  [][]byte       `json:"argv_base64,omitempty"`
	Terminal *spec.Terminal `json:"terminal,omitempty"`
	// Dir is a command's working folder, if it named one.
	Dir string `json:"cwd,omitempty"`
	// Project is the folder of the host that the run had as its workspace.
	Project string `json:"dir,omitempty"`
	// Background says that a kept sandbox's command went on after its call was answered.
	Background bool `json:"background,omitempty"`
	// StdinText is the standard input that came with the request.
	StdinText string `json:"stdin_text,omitempty"`
	// Stdin is what was read of standard input. It has no digest if it was too long to keep.
	Stdin          *spec.File `json:"stdin,omitempty"`
	IdempotencyKey string     `json:"idempotency_key,omitempty"`
	// EditedFrom is the digest of the request as it came, if a reviewer changed it.
	EditedFrom string `json:"edited_from,omitempty"`
	// Traceparent joins a run that waited to the trace that asked for it.
	Traceparent string `json:"traceparent,omitempty"`
}

// OutputsOf is the holder of the files that are stored when a run ends. It is
// apart from the inputs', so that they can be dropped if the end is never recorded.
func OutputsOf(runID string) string { return runID + "/outputs" }

// Open says whether the run has yet to end.
func (r *Run) Open() bool { return isOpen(r.Status) }

func isOpen(s spec.Status) bool {
	return s == spec.StatusQueued || s == spec.StatusPending || s == spec.StatusRunning
}

// waiting is what the run counts for in Account.Waiting.
func (r *Run) waiting() int {
	if r.Status == spec.StatusQueued || r.Status == spec.StatusPending {
		return 1
	}
	return 0
}

// Inputs returns the input files that are kept, standard input among them.
func (r *Run) Inputs() []spec.File {
	if stdin := r.Request.Stdin; stdin != nil && stdin.SHA256 != "" {
		return append(slices.Clip(r.Request.Files), *stdin)
	}
	return r.Request.Files
}

// Answer returns the run without its request, for the caller who has just sent that.
func (r Run) Answer() *Run {
	r.Request = nil
	return &r
}

// RunSummary is a run in a list.
type RunSummary struct {
	ID        string      `json:"id"`
	Status    spec.Status `json:"status"`
	ExitCode  int         `json:"exit_code"`
	Caller    Caller      `json:"caller"`
	Profile   string      `json:"profile"`
	Language  string      `json:"language"`
	Name      string      `json:"name,omitempty"`
	Parent    string      `json:"parent,omitempty"`
	CreatedAt time.Time   `json:"created_at"`
	Usage     spec.Usage  `json:"usage"`
	// Argv is a command's, cut short with "..." if it is long.
	Argv       []string `json:"argv,omitempty"`
	Background bool     `json:"background,omitempty"`
}

// Summary returns the run as a list shows it.
func (r *Run) Summary() RunSummary {
	name := r.Request.Name
	if len(r.Request.Argv) > 0 {
		name = fmt.Sprintf("%.100s", r.Request.Argv[0])
	}
	return RunSummary{ID: r.ID, Status: r.Status, ExitCode: r.ExitCode, Caller: r.Caller, Profile: r.Profile,
		Language: r.Request.Language, Name: name, Parent: r.Parent, CreatedAt: r.CreatedAt, Usage: r.Usage,
		Argv: shortArgv(r.Request.Argv), Background: r.Request.Background}
}

// SaveRun writes a run, as this process's own, and puts the digest of what it
// wrote in the audit chain. It is the only way to change a run.
func (t *Tx) SaveRun(ctx context.Context, r *Run, actor string) error {
	record, err := jsonshape.Marshal(r)
	if err != nil {
		return fmt.Errorf("encode run %s: %w", r.ID, err)
	}
	record = bytes.ToValidUTF8(record, []byte("\ufffd")) // params and results pass through unchecked
	kind := RunFinished
	if r.Open() {
		kind = "run." + string(r.Status)
	}
	seq, err := t.audit(ctx, Event{Kind: kind, Actor: actor, Subject: r.ID,
		Detail: map[string]string{"status": string(r.Status), "record": Digest(record)}})
	if err != nil {
		return err
	}
	size := int64(len(record))
	for _, f := range slices.Concat(r.Inputs(), r.Files) {
		size += f.Size
	}
	if _, err := t.exec(ctx, "accounts.replace_run", r.Caller.ID, r.waiting(), size, r.ID); err != nil {
		return err
	}
	key := r.Request.IdempotencyKey
	if r.Status == spec.StatusRefused && !r.StartedAt.IsZero() {
		key = "" // The runner refused it, so the caller may try the same key again.
	}
	_, err = t.exec(ctx, "runs.save", r.ID, string(r.Status), r.Caller.ID, r.Caller.Entrance, r.Profile, r.Parent,
		key, t.store.Owner(), seq, size, asJSON{r.Summary()}, string(record))
	return err
}

// Run returns a run. Its files come without their content.
func (r Reader) Run(ctx context.Context, id string) (*Run, error) {
	return scanJSON[*Run](r.row(ctx, "runs.get", id))
}

// RunByKey returns the run that a caller made with an idempotency key.
func (r Reader) RunByKey(ctx context.Context, callerID, key string) (*Run, error) {
	return scanJSON[*Run](r.row(ctx, "runs.by_key", callerID, key))
}

// RunState is the little of a run that is cheap to poll.
type RunState struct {
	ID          string
	Status      spec.Status
	Owner       string
	CancelAsked bool
}

// Open says whether the run has yet to end.
func (s RunState) Open() bool { return isOpen(s.Status) }

// RunState returns the state of a run.
func (r Reader) RunState(ctx context.Context, id string) (RunState, error) {
	return scanRunState(r.row(ctx, "runs.state", id))
}

// RunningRuns returns the runs that some process has begun and not finished.
func (r Reader) RunningRuns(ctx context.Context) ([]RunState, error) {
	return list(ctx, r, scanRunState, "runs.running")
}

func scanRunState(row scanner) (s RunState, err error) {
	err = row.Scan(&s.ID, &s.Status, &s.Owner, &s.CancelAsked)
	return s, err
}

// AskCancel leaves word for the process that has a run.
func (t *Tx) AskCancel(ctx context.Context, id string) error {
	_, err := t.exec(ctx, "runs.ask_cancel", id)
	return err
}

// QueuedRuns returns the IDs of up to limit of a caller's queued runs that follow after, oldest first.
func (r Reader) QueuedRuns(ctx context.Context, callerID, after string, limit int) ([]string, error) {
	return list(ctx, r, column[string], "runs.queued", callerID, after, limit)
}

// RunFilter selects runs. A zero field selects all.
type RunFilter struct {
	Status, CallerID, Entrance, Profile, Parent string
	Since, Until                                time.Time
	// Before is the ID of the last run on the previous page.
	Before string
	Limit  int
}

// Runs lists runs, newest first. A page is a range of an index, so its cost
// does not grow with the table.
func (r Reader) Runs(ctx context.Context, f RunFilter) ([]RunSummary, error) {
	from, to := "", "run_g"
	if !f.Since.IsZero() {
		from = firstID("run", f.Since)
	}
	if !f.Until.IsZero() {
		to = firstID("run", f.Until)
	}
	if f.Before != "" {
		to = min(to, f.Before)
	}
	return page(ctx, r, scanJSON[RunSummary], "runs.list", []any{to, f.Limit, from}, [][2]string{
		{"status", f.Status}, {"caller_id", f.CallerID}, {"entrance", f.Entrance}, {"profile", f.Profile},
		{"parent <> '' AND parent", f.Parent}, // SQLite uses a partial index only when told its condition
	})
}
