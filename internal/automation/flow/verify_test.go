package flow

import (
	"strings"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/record/audit"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/record/token"
	"github.com/glovebox/glovebox/internal/service/approval"
)

func TestVerifyNamesATamperedApprovalWorkflowRunOrToken(t *testing.T) {
	t.Parallel()
	const forged = "(SELECT action FROM approvals ORDER BY id LIMIT 1)"
	storetest.EachPlace(t, func(t *testing.T, place store.Options) {
		r, db, s := rigOn(t, storetest.Open(t, place), nil), storetest.Raw(t, place), newSite(t, nil)
		_, err := token.Create(t.Context(), r.Store, admin, store.Token{Name: "app", Role: store.RoleRun, ExpiresAt: time.Now().Add(time.Hour)})
		r.must(err)
		r.must(token.Revoke(t.Context(), r.Store, admin, "app"))
		open := r.run("", "ok approval")
		waiting := r.run("", in, request("pay", "curl "+s.URL+" -d 1", gated), "in > pay")
		ended := r.decide(waiting, approval.Approve, "")
		names := strings.NewReplacer("PENDING", open.Approvals[0], "GRANTED", waiting.Approvals[0], "OPEN", open.ID, "ENDED", ended.ID)
		r.wantSoundRecord(place)
		tables := []string{"tokens", "flow_runs", "flow_checkpoints", "approvals", "approval_requests"}
		exec := func(text string) {
			t.Helper()
			_, err := db.Exec(text)
			r.must(err)
		}
		for _, table := range tables {
			exec("CREATE TABLE saved_" + table + " AS SELECT * FROM " + table)
		}
		for change, want := range map[string]string{
			"UPDATE tokens SET role = 'admin'":       "(app) was changed (role)",
			"UPDATE tokens SET revoked_at = 0":       "(app) was changed (revocation)",
			"UPDATE tokens SET expires_at = 0":       "(app) was changed (expiry)",
			"UPDATE tokens SET digest = 'mine'":      "(app) was changed (secret)",
			"UPDATE tokens SET profiles = '[\"a\"]'": "(app) was changed (profiles)",
			"UPDATE tokens SET profiles = 'x'":       "(app) was changed (row)",
			"DELETE FROM tokens":                     "(app), which entry 2 vouches for, was deleted",
			"INSERT INTO tokens (id, name, role, profiles, created_at, digest) VALUES ('x', 'x', 'admin', '[]', 1, 'x')": "no entry vouches for the token x",

			"UPDATE approvals SET status = 'approved' WHERE id = 'PENDING'":                                            "approval PENDING was changed (status)",
			"UPDATE approvals SET status = 'refused', head = replace(head, 'pending', 'refused') WHERE id = 'PENDING'": "approval PENDING was changed (status)",
			"UPDATE approvals SET head = replace(head, 'POST', 'GET') WHERE id = 'GRANTED'":                            "approval GRANTED was changed (row)",
			"UPDATE approvals SET head = replace(head, 'reviewer', 'somebody') WHERE id = 'GRANTED'":                   "approval GRANTED was changed (decider)",
			"UPDATE approvals SET action = " + forged + " WHERE id = 'GRANTED'":                                        "approval GRANTED was changed (action)",
			"UPDATE approvals SET context = " + forged + " WHERE id = 'GRANTED'":                                       "approval GRANTED was changed (context)",
			"UPDATE approval_requests SET outcome = replace(outcome, '200', '500')":                                    "approval GRANTED was changed (request 1)",
			"DELETE FROM approval_requests":                                                                            "approval GRANTED was changed (request 1)",
			"DELETE FROM approvals WHERE id = 'GRANTED'":                                                               "approval GRANTED, which entry",

			"UPDATE flow_runs SET status = 'error' WHERE id = 'ENDED'":                   "workflow run ENDED was changed (status)",
			"UPDATE flow_runs SET status = 'success' WHERE id = 'OPEN'":                  "workflow run OPEN was changed (status)",
			"UPDATE flow_runs SET caller_id = 'other' WHERE id = 'ENDED'":                "workflow run ENDED was changed (caller)",
			"UPDATE flow_runs SET flow = 'other' WHERE id = 'OPEN'":                      "workflow run OPEN was changed (flow)",
			"UPDATE flow_runs SET log = '', checkpoints = 1 WHERE id = 'ENDED'":          "workflow run ENDED was changed (checkpoints)",
			"UPDATE flow_checkpoints SET events = " + forged + " WHERE run_id = 'ENDED'": "workflow run ENDED was changed (steps)",
			"DELETE FROM flow_checkpoints WHERE run_id = 'OPEN'":                         "workflow run OPEN was changed (steps)",
			"DELETE FROM flow_runs WHERE id = 'ENDED'":                                   "workflow run ENDED, which entry",
		} {
			exec(names.Replace(change))
			if report, err := audit.New(r.Store, place.Home).Verify(t.Context(), nil, ""); err != nil || !strings.Contains(report.Problem, names.Replace(want)) {
				t.Errorf("%s: got %q (%v), want %q", change, report.Problem, err, want)
			}
			for _, table := range tables {
				exec("DELETE FROM " + table + "; INSERT INTO " + table + " SELECT * FROM saved_" + table)
			}
		}
		// What retention takes is no damage, and leaves the account with what is still open.
		_, err = r.Store.Prune(t.Context(), time.Time{}, 1, "test")
		r.must(err)
		r.wantSoundRecord(place)
		r.must(r.Cancel(t.Context(), admin, open.ID))
		_, err = r.Store.Prune(t.Context(), time.Time{}, 1, "test")
		if total, totalErr := r.Store.Total(t.Context()); err != nil || totalErr != nil || total != (store.Account{}) {
			t.Errorf("an empty store counts %+v: %v, %v", total, err, totalErr)
		}
	})
}
