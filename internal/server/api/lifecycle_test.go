//go:build linux

package api_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/internal/server/api"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
	"github.com/glovebox/glovebox/internal/service/admission"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

const lost = "processes and variables were lost"

func (b box) snapshot() string {
	b.T.Helper()
	return apitest.JSON[store.Snapshot](b.Client, 201, "POST /snapshots", "").ID
}

// restart stops a server's sandboxes, and returns the sandbox as a new server of the same home and store has it.
func (b box) restart(t *testing.T, old served, o options) (served, box) {
	old.services.Sandboxes.Close()
	services := wire(t, o)
	t.Cleanup(services.Sandboxes.Close)
	next := served{Client: old.Client, store: old.store, services: services}
	server := httptest.NewServer(api.New(services))
	t.Cleanup(server.Close)
	next.URL = server.URL
	return next, b.as(next.Client)
}

func TestAPersistentSandboxOutlastsItsInterpreter(t *testing.T) {
	t.Parallel()
	b := keep(serve(t, diskOptions(t)).Client, `{"persistent": true, "profile": "small", "env": {"N": "2"}}`)
	b.run("import os; open('a', 'w').write('4'); open(os.path.expanduser('~/b'), 'w').write('!')", `"status":"ok"`)
	const read = "import os; print(open('a').read() + os.environ['N'] + open(os.path.expanduser('~/b')).read())"
	for _, fatal := range []string{
		`{"code": "import os; os._exit(3)"}`,
		`{"code": "y = b'x' * (200 << 20)"}`,
		`{"code": "import signal; signal.signal(2, signal.SIG_IGN)\nwhile True: pass", "limits": {"timeout_ms": 500}}`,
	} {
		b.want(200, "POST /runs", fatal, `has stopped, with all of its processes and variables","unless the sandbox was deleted, its files are kept`)
		for _, warnings := range []int{1, 0} {
			if text, _ := b.Call(200, "POST /runs", apitest.Code(read)); !strings.Contains(text, `"42!\n"`) || strings.Count(text, lost) != warnings {
				t.Fatalf("after %s, wanting %d warnings: %s", fatal, warnings, text)
			}
		}
	}
	b.run("open('pid', 'w').write(str(os.getpid()))", `"status":"ok"`)
	b.want(200, "POST /commands", `{"command": "kill -9 $(<pid); while kill -0 $(<pid); do sleep .01; done"}`, `"status":"ok"`)
	b.run(read, `"42!\n"`)
}

func TestIdlenessStopsAPersistentSandboxAndFirstCallsShareOneStart(t *testing.T) {
	t.Parallel()
	o := diskOptions(t)
	o.Kept.Idle.Duration = 300 * time.Millisecond
	s := serve(t, o)
	b := keep(s.Client, `{"persistent": true, "language": "sh"}`)
	b.run("echo kept > a", `"status":"ok"`)
	b.awaitStop()
	s.AwaitMetric("glovebox_memory_reserved_bytes 0")
	_, err := s.store.Prune(t.Context(), time.Now().Add(1000*24*time.Hour), 1, "test")
	must(t, err)
	must(t, s.services.Sandboxes.Sweep(t.Context()))
	if got := b.record(); got.Status != store.SandboxOpen || got.Disk.Files == 0 || !strings.Contains(got.Reason, "no call") {
		t.Fatalf("it is %+v", got)
	}

	o.Kept.Idle.Duration = time.Hour
	s, b = b.restart(t, s, o)
	starts := func() int {
		text, _ := s.Call(200, "GET /v1/audit", "")
		return strings.Count(text, "sandbox.started")
	}
	before, answers := starts(), make([]string, 4)
	var calls sync.WaitGroup
	for i := range answers {
		calls.Go(func() { answers[i], _ = b.Call(200, "POST /commands", `{"command": "cat a"}`) })
	}
	calls.Wait()
	if all := strings.Join(answers, ""); strings.Count(all, `"stdout":"kept\n"`) != 4 || strings.Count(all, lost) != 1 || starts() != before+1 {
		t.Errorf("%d starts gave %s", starts()-before, all)
	}
	b.run("cat a", `"stdout":"kept\n"`)
	b.Call(204, "DELETE ", "")
	b.want(410, "POST /runs", apitest.Code("1"), "deleted")
	if left, _ := filepath.Glob(filepath.Join(o.Home, "disks", "sbx_*")); len(left) > 0 {
		t.Errorf("deleting it left %v", left)
	}
}

func TestOnlyRetentionOrADeletionRemovesADisk(t *testing.T) {
	storetest.Each(t, func(t *testing.T, st *store.Store) {
		o := diskOptions(t)
		o.Store = st
		s := serve(t, o)
		expired, cutOff, kept := keep(s.Client, persistent), keep(s.Client, persistent), keep(s.Client, persistent)
		s.services.Sandboxes.Close()
		for id, change := range map[string]func(*store.Sandbox){
			expired.id: func(b *store.Sandbox) { b.ExpiresAt = time.Now().Add(-time.Hour) },
			cutOff.id:  func(b *store.Sandbox) { b.Status, b.EndedAt = store.SandboxEnded, store.Now() }, // as a crash leaves a deletion
		} {
			b, err := st.Sandbox(t.Context(), id)
			must(t, err)
			change(b)
			must(t, st.Write(t.Context(), func(tx *store.Tx) error { return tx.SaveSandbox(t.Context(), b) }))
		}
		_, err := st.Prune(t.Context(), time.Now(), 0, "test")
		must(t, err)
		must(t, s.services.Sandboxes.Sweep(t.Context()))
		if left, _ := filepath.Glob(filepath.Join(o.Home, "disks", "sbx_*")); len(left) != 1 || filepath.Base(left[0]) != kept.id {
			t.Errorf("the disks are %v", left)
		}
		expired.want(410, "POST /runs", apitest.Code("1"), "kept.retention")

		must(t, os.Rename(filepath.Join(o.Home, "disks", kept.id), filepath.Join(o.Home, "aside")))
		_, kept = kept.restart(t, s, o)
		kept.want(503, "POST /runs", apitest.Code("1"), "is missing")
		kept.want(503, "POST /snapshots", "", "is missing")
		kept.Call(204, "DELETE ", "")
	})
}

func TestARestartIsNeverLooserThanEitherPolicy(t *testing.T) {
	t.Parallel()
	o, was := diskOptions(t), sandbox.Standard()
	was.Allow = []string{"a.invalid", "*.b.invalid", "gone.invalid"}
	o.Profile = only(runs.Profile{Name: "p", Policy: was})
	s := serve(t, o)
	b := keep(s.Client, `{"persistent": true, "limits": {"timeout_ms": 30000}}`)
	b.Call(204, "PUT /files/a", "kept")

	now := was
	now.Allow, now.Limits.Memory = []string{"a.invalid", "x.b.invalid", "new.invalid"}, 128<<20
	o.Profile = only(runs.Profile{Name: "p", Policy: now})
	s, b = b.restart(t, s, o)
	got := s.Wait(apitest.JSON[store.Run](b.Client, 200, "POST /runs", apitest.Code("1")).ID).Request.Policy
	if !slices.Equal(got.Allow, []string{"a.invalid", "public:x.b.invalid"}) || got.Limits.Memory != 128<<20 || got.Limits.Timeout != 30*time.Second {
		t.Errorf("it runs under %+v", got)
	}
	for words, profile := range map[string]func(string) (runs.Profile, error){
		"needs approval": only(runs.Profile{Name: "p", Policy: was, RequireApproval: true}),
		"is gone":        func(string) (runs.Profile, error) { return runs.Profile{}, errors.New("it is gone") },
	} {
		o.Profile = profile
		s, b = b.restart(t, s, o)
		b.want(403, "POST /runs", apitest.Code("1"), words)
		b.want(403, "POST /commands", `{"command": "true"}`, words)
		b.want(200, "GET /files/a", "", "kept")
		b.snapshot()
	}
}

func TestAPausedOrExtendedSandboxIsNotLostToTime(t *testing.T) {
	t.Parallel()
	o := diskOptions(t)
	o.Kept.Idle.Duration = 2 * time.Second
	s := serve(t, o)
	paused := keep(s.Client, "")
	paused.run("x = 42", `"status":"ok"`)
	paused.want(200, "POST /pause", "", `"state":"paused"`)
	paused.want(409, "POST /runs", apitest.Code("x"), "resume it")
	extended := keep(s.Client, "")
	extended.Call(200, "POST /extend", `{"ttl_ms": 7200000}`)
	extended.want(422, "POST /extend", `{"ttl_ms": 9223372036854775807}`, "kept.max_life")
	extended.Call(422, "POST /extend", `{"ttl_ms": 0}`)

	keep(s.Client, "").awaitEnd() // the others have been idle for longer
	paused.want(200, "POST /resume", "", `"state":"running"`)
	paused.run("x", `"text/plain":"42"`)
	if got := extended.record(); got.State != store.SandboxRunning || got.ExpiresAt.Sub(got.CreatedAt) < 2*time.Hour {
		t.Errorf("the extended one is %+v", got)
	}
	paused.awaitEnd()
}

func TestSandboxesAndProfilesAreListed(t *testing.T) {
	t.Parallel()
	s := serve(t, diskOptions(t))
	a, b := keep(s.Client, `{"metadata": {"user": "a=1,2", "job": "x"}}`), keep(s.Client, `{"metadata": {"job": "x"}, "profile": "small"}`)
	b.Call(200, "POST /pause", "")
	for query, want := range map[string][]string{
		"metadata=job=x": {a.id, b.id}, "metadata=job=x&metadata=user%3Da%3D1%2C2": {a.id}, "metadata=user=": nil, "state=paused": {b.id}, "profile=standard": {a.id},
	} {
		var got []string
		for _, found := range apitest.JSON[struct{ Sandboxes []store.Sandbox }](s.Client, 200, "GET /v1/sandboxes?"+query, "").Sandboxes {
			got = append(got, found.ID)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", query, got, want)
		}
	}
	root := box{Client: s.Client}
	root.Call(422, "GET /v1/sandboxes?metadata=job", "")
	for _, metadata := range []any{map[string]string{"a=b": ""}, map[string]string{"a": strings.Repeat("x", 1025)}, map[string]int{"a": 1}} {
		text, _ := json.Marshal(map[string]any{"metadata": metadata})
		root.want(422, "POST /v1/sandboxes", string(text), "metadata")
	}
	root.want(422, "POST /v1/runs", `{"code": "", "persistent": true}`, "unknown field")
	root.want(200, "GET /v1/profiles", "", `{"profiles":[{"name":"standard"`)
	got := apitest.JSON[struct{ Profiles []sandbox.Policy }](s.as("confined", store.RoleRun, "small", "online"), 200, "GET /v1/profiles", "").Profiles
	if len(got) != 2 || got[0].Limits.Memory != 128<<20 || len(got[1].Allow) != 2 {
		t.Errorf("a confined token has %+v", got)
	}
}

func TestSnapshotsOnEveryEngine(t *testing.T) {
	t.Parallel()
	sandboxtest.Each(t, func(t *testing.T, runner *sandbox.Runner, policy sandbox.Policy) {
		o := diskOptions(t)
		o.Runner, o.Profile = runner, only(runs.Profile{Name: "p", Policy: policy})
		s := serve(t, o)
		b := keep(s.Client, `{"language": "sh"}`)
		b.run("echo one > a; echo home > ~/b; ln -s a link", `"status":"ok"`)
		from := fmt.Sprintf(`{"language": "sh", "from": %q`, b.snapshot())
		b.run("echo two > a", `"status":"ok"`)
		keep(s.Client, from+"}").run("cat link ~/b; echo three > a", `"stdout":"one\nhome\n"`)
		if from += `, "persistent": true}`; policy.EngineName() == sandbox.Docker {
			box{Client: s.Client}.want(503, "POST /v1/sandboxes", from, "docker")
			box{Client: s.Client}.want(200, "GET /v1/sandboxes?state=stopped", "", "[]")
		} else {
			keep(s.Client, from).run("cat link ~/b", `"stdout":"one\nhome\n"`)
		}
	})
}

func TestAMachinesDiskOutlastsItsServerAndCanMoveToAnotherEngine(t *testing.T) {
	o := diskOptions(t)
	o.Profile = only(runs.Profile{Name: "p", Policy: sandboxtest.MicroVM(t)})
	o.Runner = sandboxtest.Runner(t)
	s := serve(t, o)
	b := keep(s.Client, persistent)
	b.run("print('work', file=open('a', 'w'), flush=True)", `"status":"ok"`)
	o.Profile = only(runs.Profile{Name: "p", Policy: sandbox.Standard()})
	s, b = b.restart(t, s, o)
	for range 20 { // the call after a start that was refused finds that start over
		b.want(503, "GET /files/a", "", "take a snapshot")
		b.want(200, "GET ", "", `"state":"stopped"`)
	}
	keep(s.Client, fmt.Sprintf(`{"from": %q, "persistent": true}`, b.snapshot())).want(200, "GET /files/a", "", "work")
}

func TestASnapshotBelongsToItsToken(t *testing.T) {
	storetest.Each(t, func(t *testing.T, st *store.Store) {
		o := diskOptions(t)
		o.Store = st
		s := serve(t, o)
		owner, other, root := box{Client: s.as("owner", store.RoleRun)}, box{Client: s.as("other", store.RoleRun)}, box{Client: s.Client}
		b := keep(owner.Client, persistent)
		b.Call(204, "PUT /files/a", "kept")
		b.Call(200, "POST /pause", "")
		id := b.snapshot()
		from := fmt.Sprintf(`{"from": %q}`, id)
		for _, route := range []string{"POST /snapshots", "POST /pause", "POST /resume", "POST /extend"} {
			b.as(other.Client).Call(404, route, `{"ttl_ms": 1}`)
		}
		other.Call(404, "POST /v1/sandboxes", from)
		root.Call(404, "POST /v1/sandboxes", from)
		other.Call(404, "DELETE /v1/snapshots/"+id, "")
		other.want(200, "GET /v1/snapshots", "", `"snapshots":[]`)
		owner.want(200, "GET /v1/snapshots", "", id)

		b.Call(204, "DELETE ", "")
		_, err := st.Prune(t.Context(), time.Now().Add(time.Hour), 1, "test")
		must(t, err)
		root.want(200, "POST /v1/audit/verify", "", `"ok":true`)
		copied := keep(owner.Client, from)
		owner.Call(204, "DELETE /v1/snapshots/"+id, "")
		owner.Call(404, "POST /v1/sandboxes", from)
		copied.want(200, "GET /files/a", "", "kept")
		for _, words := range []string{"snapshot.created", "snapshot.deleted", "sandbox.paused", "from"} {
			root.want(200, "GET /v1/audit", "", words)
		}

		damaged := copied.snapshot()
		must(t, st.Write(t.Context(), func(tx *store.Tx) error { return tx.DropBlobs(t.Context(), damaged) }))
		root.want(200, "POST /v1/audit/verify", "", "the snapshot "+damaged+" was changed")
	})
}

func TestASnapshotThatStartsItsSandboxNeedsOnePlace(t *testing.T) {
	t.Parallel()
	o := diskOptions(t)
	o.Capacity = admission.Capacity{Sandboxes: 1, Queue: 4, Wait: 5 * time.Second}
	s := serve(t, o)
	b := keep(s.Client, persistent)
	s, b = b.restart(t, s, o)
	row, err := s.store.Sandbox(t.Context(), b.id)
	must(t, err)
	row.Stored.Ready = false // as after a restore
	must(t, s.store.Write(t.Context(), func(tx *store.Tx) error { return tx.SaveSandbox(t.Context(), row) }))
	b.snapshot()
}

func TestACallLearnsThatADeletionCutItsStartOff(t *testing.T) {
	t.Parallel()
	o := diskOptions(t)
	o.Capacity = admission.Capacity{Sandboxes: 1, Queue: 4, Wait: time.Minute}
	s := serve(t, o)
	b := keep(s.Client, persistent)
	b.run("import os; os._exit(0)", "has stopped")
	b.awaitStop()
	defer keep(s.Client, "").occupy()()
	var call sync.WaitGroup
	defer call.Wait()
	call.Go(func() { b.want(409, "POST /commands", `{"command": "true"}`, "it was deleted by") })
	s.AwaitMetric("glovebox_queue_length 1")
	b.Call(204, "DELETE ", "")
}

func TestAFullQuotaNamesItsSetting(t *testing.T) {
	t.Parallel()
	o := diskOptions(t)
	o.Kept.DiskSize, o.Kept.TokenSize, o.Kept.DiskFiles, o.Kept.DisksPerToken, o.Kept.SnapshotsPerToken = 4<<20, 7<<20, 50, 2, 1
	s := serve(t, o)
	root, b, second := box{Client: s.Client}, keep(s.Client, persistent), keep(s.Client, persistent)
	root.want(507, "POST /v1/sandboxes", persistent, "kept.disks_per_token")
	b.Call(204, "PUT /files/a", strings.Repeat("x", 3<<20))
	before, _ := s.Call(200, "GET /v1/runs", "")
	b.want(507, "PUT /files/b", strings.Repeat("x", 2<<20), "kept.disk_size")
	if after, _ := s.Call(200, "GET /v1/runs", ""); after != before {
		t.Errorf("a file that was refused is in the record: %s", after)
	}
	id := b.snapshot()
	second.want(507, "POST /snapshots", "", "kept.snapshots_per_token")
	second.want(507, "PUT /files/b", strings.Repeat("x", 2<<20), "kept.token_size")
	s.Call(204, "DELETE /v1/snapshots/"+id, "")
	second.Call(204, "PUT /files/b", strings.Repeat("x", 2<<20))
	apitest.Until(t, "the write to be measured", func() bool { return second.record().Disk.Bytes >= 2<<20 })
	b.want(507, "POST /snapshots", "", "kept.token_size")

	b.want(200, "POST /commands", `{"command": "mkdir d; touch d/{1..60}; sleep 50"}`, "kept.disk_files")
	b.want(507, "POST /commands", `{"command": "true"}`, "kept.disk_files")
	b.want(507, "POST /runs", apitest.Code("1"), "kept.disk_files")
	b.want(200, "GET /files/a", "", "xxx")
	b.Call(204, "DELETE /files/d?recursive=true", "")
	b.run("6*7", `"text/plain":"42"`)

	second.Call(204, "DELETE ", "")
	o.Kept.Reserve = 1 << 59
	s, b = b.restart(t, s, o)
	b.want(507, "POST /snapshots", "", "kept.reserve")
	b.want(507, "PUT /files/c", "x", "kept.reserve")
	box{Client: s.Client}.want(507, "POST /v1/sandboxes", persistent, "kept.reserve")
	b.want(200, "GET /files/a", "", "xxx")
	b.Call(204, "DELETE ", "")
}
