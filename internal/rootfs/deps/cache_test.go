package deps

import (
	"archive/tar"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/spec"
)

// shop stands in for the sandbox, whose own tests run the real installers. It
// answers each job with one file of 1000 bytes.
type shop struct {
	Order
	t        *testing.T
	file     string
	down     bool
	installs atomic.Int64
}

func newShop(t *testing.T) *shop {
	s := &shop{t: t, file: "a-1.dist-info/METADATA"}
	s.Order = Order{Home: t.TempDir(), Index: spec.Index{URL: "http://127.0.0.1:1/simple", Installer: "pip"}}
	s.Run = func(_ context.Context, job Job) (Ending, error) {
		s.installs.Add(1)
		archive := tar.NewWriter(job.Archive)
		_ = archive.WriteHeader(&tar.Header{Name: s.file, Size: 1000})
		_, _ = archive.Write(make([]byte, 1000))
		return Ending{OK: !s.down, Log: "installer: pip\nwords\n"}, archive.Close()
	}
	return s
}

func (s *shop) hold(requirement string) *Sealed {
	order := s.Order
	order.Wanted, _ = Parse([]string{requirement})
	sealed, err := Get(s.t.Context(), order)
	if err != nil {
		s.t.Error(err)
	}
	return sealed
}

func (s *shop) get(requirement string) *Sealed {
	sealed := s.hold(requirement)
	sealed.Release()
	return sealed
}

func (s *shop) wantFolders(n int) {
	s.t.Helper()
	c := packageCache(s.Home)
	if found := append(c.children("layers"), c.children("staging")...); len(found) != n {
		s.t.Errorf("the cache holds %v, want %d folders", found, n)
	}
}

func TestConcurrentRequestsInstallOnce(t *testing.T) {
	s := newShop(t)
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() { s.get("a") })
	}
	if all.Wait(); s.installs.Load() != 1 {
		t.Errorf("%d installs", s.installs.Load())
	}
}

func TestTheKeyCoversRequirementsIndexAndImage(t *testing.T) {
	s := newShop(t)
	s.get("a")
	s.Index.URL = "http://me:secret@127.0.0.1:1/simple/"
	if !s.get("A # the same").Cached || s.get("a>0").Cached {
		t.Error("the key does not follow the requirements")
	}
	if s.Image.ID = "other"; s.get("a").Cached {
		t.Error("another image got the same layer")
	}
	if s.Index.URL += "other"; s.get("a").Cached {
		t.Error("another index got the same layer")
	}
	if listed := fmt.Sprint(List(s.Home)); strings.Contains(listed, "secret") {
		t.Errorf("the password was stored: %s", listed)
	}
}

func TestUnpinnedRequirementsAgeAndSayWhatChanged(t *testing.T) {
	s := newShop(t)
	s.Index.MaxAge = time.Nanosecond
	s.get("a==1")
	s.Expected = s.get("a").Digest
	s.file = "a-2.dist-info/METADATA"
	if !s.get("a").Cached {
		t.Error("an approved layer was resolved again")
	}
	s.Expected = ""
	if got := s.get("a"); got.Cached || fmt.Sprint(got.Changes) != "[{a 1 2}]" || !s.get("a==1").Cached {
		t.Errorf("got %+v", got)
	}
	s.down = true
	if got := s.get("a"); got.Failed || !got.Cached || len(got.Warnings) != 1 {
		t.Errorf("with the index down, got %+v", got)
	}
}

func TestOnlyAWholeInstallIsKept(t *testing.T) {
	for want, spoil := range map[string]func(*shop){
		"words":      func(s *shop) { s.down = true },
		"refused":    func(s *shop) { s.file = "../../../../escaped" },
		"cache_size": func(s *shop) { s.Index.CacheSize = 999 },
	} {
		s := newShop(t)
		spoil(s)
		if got := s.get("a"); !got.Failed || !strings.Contains(got.Log, want) {
			t.Errorf("got %+v, want a failure with %q", got, want)
		}
		s.wantFolders(0)
	}
}

func TestNoCacheKeepsNothing(t *testing.T) {
	s := newShop(t)
	s.NoCache = true
	sealed := s.hold("a")
	if _, err := Prune(s.Home, s.Index, 0); err != nil {
		t.Fatal(err)
	}
	s.wantFolders(1)
	sealed.Release()
	s.wantFolders(0)
}

func TestTheCacheIsCappedButSparesLayersInUse(t *testing.T) {
	s := newShop(t)
	s.Index.CacheSize = 1500
	held := s.hold("a")
	for _, name := range []string{"b", "c"} {
		s.file = name
		s.get(name)
	}
	s.wantFolders(2)
	if pruned, err := Prune(s.Home, s.Index, 0); err != nil || pruned != (Pruned{Removed: 1, Bytes: 1000, InUse: 1}) {
		t.Errorf("pruned %+v, %v", pruned, err)
	}
	if _, err := os.Stat(filepath.Join(held.Layer().Source, "a-1.dist-info")); err != nil {
		t.Error(err)
	}
	held.Release()
}

func TestTheCacheRecoversFromCrashesAndDamage(t *testing.T) {
	s := newShop(t)
	c := packageCache(s.Home)
	killed, err := c.stage()
	if err != nil {
		t.Fatal(err)
	}
	killed.lock.Close()
	os.RemoveAll(s.get("a").Layer().Source)
	s.get("a")
	_ = os.WriteFile(c.children("entries")[0], []byte("{"), 0o600)
	if s.get("a"); s.installs.Load() != 3 || !s.get("a").Cached {
		t.Errorf("%d installs", s.installs.Load())
	}
	s.wantFolders(1)
}
