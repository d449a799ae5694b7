package flow

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/config"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/service/admission"
)

func TestTheLargestInputPassesThroughAndIsStoredOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.Admission = admission.New(admission.Capacity{WorkMemory: 768 << 20})
	for _, input := range []string{
		`{"rows": "` + strings.Repeat("<[{,", MaxInput/4-3) + `"}`,
		`{"rows": [` + strings.Repeat("1,", MaxInput/2-7) + `1]}`,
	} {
		before, err := r.Store.Total(t.Context())
		r.must(err)
		r.want(r.run(input, in, setTo("copy", "rows", "$in.rows"), say("out", "$len($copy.rows)"), "in > copy > out"), StatusSuccess, map[bool]string{true: "16777204", false: "8388602"}[input[9] == '"'])
		if after, _ := r.Store.Total(t.Context()); after.Bytes-before.Bytes > MaxInput+4096 {
			t.Errorf("%d bytes of input take %d in the store", len(input), after.Bytes-before.Bytes)
		}
	}
}

// growing is a workflow whose run keeps a new text of 1 MiB for each of its rows.
func growing(t *testing.T, rows int) Request {
	s := newSite(t, func(w http.ResponseWriter, _ *http.Request, body string) {
		_, _ = w.Write([]byte(body + strings.Repeat("x", 1<<20)))
	})
	return Request{Workflow: load(t, loopOver("l", fmt.Sprintf("$range(0, %d)", rows)), request("get", "curl "+s.URL+" -d $l.item", ""), say("out", "$l.total"), "l:loop > get > ^l", "l:done > out")}
}

func TestRunsThatOutgrowTheirRoomTakeTurnsAndEnd(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		r := rigOn(t, s, nil)
		r.Admission = admission.New(admission.Capacity{Workflows: 8, WorkMemory: 24 << 20})
		r.serve()
		var ids []string
		for _, rows := range []int{5, 5, 5, 20} {
			id, _, err := r.Launch(t.Context(), asker, growing(t, rows))
			r.must(err)
			ids = append(ids, id)
		}
		for _, id := range ids[:3] {
			if result := r.await(id, StatusSuccess); statuses(result, "get") != strings.TrimSpace(strings.Repeat("success ", 5)) {
				t.Errorf("its steps: %s", statuses(result, "get"))
			}
		}
		r.want(r.await(ids[3], StatusError), StatusError, "twice server.work_memory")
	})
}

func TestARunThatPassesItsStorageQuotaFailsWithTheCause(t *testing.T) {
	r, caller := newRig(t), store.Caller{ID: store.NewID("tok"), Name: "app", Role: store.RoleRun}
	r.Admission = admission.New(admission.Capacity{Quota: func(string) config.Quota { return config.Quota{Storage: 5 << 19} }})
	id, err := r.Start(t.Context(), caller, growing(t, 5))
	r.must(err)
	result := r.follow(id)
	if r.want(result, StatusError, "could not be stored", "quota.storage"); statuses(result, "get") != "success success error" {
		t.Errorf("its steps: %s", statuses(result, "get"))
	}
}

func TestAFullBacklogFailsNoRunThatWasAccepted(t *testing.T) {
	r := newRig(t)
	r.Admission = admission.New(admission.Capacity{Backlog: 4})
	r.save("child", say("out", "done"))
	var parents []string
	for _, more := range []string{"", `, "executeDoNotWait": true`} {
		parents = append(parents, r.start(Request{Workflow: load(t, `call execute {"executeWorkflowId": "child"`+more+`}`)}))
	}
	if _, err := r.Start(t.Context(), asker, Request{Name: "child"}); !errors.As(err, new(*admission.BusyError)) {
		t.Fatalf("the share is not full: %v", err)
	}
	r.want(r.follow(parents[1]), StatusSuccess, "dispatched")
	r.start(Request{Name: "child"})
	r.want(r.follow(parents[0]), StatusSuccess, `"status":"success"`)
}
