package deps

import (
	"cmp"
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/glovebox/glovebox/internal/network/egress"
	"github.com/glovebox/glovebox/internal/rootfs/untar"
	"github.com/glovebox/glovebox/internal/spec"
)

//go:embed install.py
var program string

const (
	toolPath   = "/glovebox/installer"
	maxEntries = 200_000
)

// Job is the installer's run. It holds nothing of the run that wants the packages.
type Job struct {
	// Code is Python, and Input is the content of the file "job.json" beside it.
	Code  string
	Input []byte
	// Layers hold the installer, if it comes from the host.
	Layers []spec.Layer
	// Proxy holds the index's credentials, whose placeholders the installer must not get.
	Proxy   *egress.Proxy
	Memory  int64
	Timeout time.Duration
	// Archive takes the program's standard output.
	Archive io.Writer
}

// Ending is how a Job ended.
type Ending struct {
	OK  bool
	Log string
}

// resolve installs into a staged tree.
func (i *install) resolve(ctx context.Context) (*Sealed, error) {
	network := i.Network
	network.MaxBytes = cmp.Or(network.MaxBytes, 2*i.Index.Memory) // so that one setting makes room for a large package
	gate, err := newGate(ctx, i.sources, network)
	if err != nil {
		return nil, err
	}
	defer gate.proxy.Close()
	job := Job{Code: program, Proxy: gate.proxy, Memory: i.Index.Memory, Timeout: i.Index.Timeout}
	var indexes []string
	for _, s := range i.sources {
		indexes = append(indexes, s.url.String())
	}
	job.Input, _ = json.Marshal(map[string]any{
		"passes": i.passes(), "indexes": indexes, "installer": i.Index.Installer, "uv": toolPath + "/bin/uv", "path": Path,
	})
	if i.Index.Installer == "" || i.Index.Installer == "uv" {
		uv, digest, err := hostUV(ctx, i.Home, !i.NoCache)
		if err != nil {
			return nil, fmt.Errorf("copy uv for the install: %w", err)
		}
		defer uv.release()
		if uv != nil {
			job.Layers = []spec.Layer{{Path: toolPath, Source: uv.tree(), Digest: digest}}
		}
	}
	sealed := &Sealed{}
	if sealed.lease, err = i.cache.stage(); err != nil {
		return nil, fmt.Errorf("make a folder for the packages: %w", err)
	}
	err = i.receive(ctx, job, sealed)
	gate.proxy.Close() // an open proxy could still decide something after the drain, and the record would miss it
	sealed.Network = gate.proxy.Drain()
	sealed.Log += explain(sealed.Network, sealed.Failed)
	if sealed.Failed && gate.unwelcome.Load() {
		sealed.Log += "glovebox: the index refused access; check the user and password in its URL, or the variable that index.password_env names\n"
	}
	if err != nil || sealed.Failed {
		sealed.Release()
		return sealed, err
	}
	i.describe(&sealed.Entry)
	if last := i.cache.entry(i.key); last != nil {
		sealed.Changes = changes(last.Packages, sealed.Packages)
	}
	return sealed, nil
}

// receive runs the job and unpacks its archive as it comes.
func (i *install) receive(ctx context.Context, job Job, sealed *Sealed) error {
	from, to := io.Pipe()
	digest := sha256.New()
	job.Archive = io.MultiWriter(digest, to)
	unpacked := make(chan error)
	go func() {
		var err error
		limits := untar.Limits{Bytes: min(i.Index.Memory, i.Index.CacheSize), Entries: maxEntries}
		sealed.Bytes, err = untar.Extract(sealed.lease.tree(), from, limits)
		_, _ = io.Copy(io.Discard, from)
		unpacked <- err
	}()
	ending, err := i.Run(ctx, job)
	to.Close()
	refused := <-unpacked
	sealed.Tool, sealed.Log = splitLog(ending.Log)
	sealed.Digest = hex.EncodeToString(digest.Sum(nil))
	if err == nil && ending.OK && refused == nil {
		sealed.Packages, err = installed(sealed.lease.tree())
	} else if ending.OK && refused != nil {
		sealed.Log += fmt.Sprintf("glovebox: the installed files were refused: %v\n", refused)
		if errors.Is(refused, untar.ErrTooLarge) {
			sealed.Log += "glovebox: raise index.cache_size or index.install_memory in glovebox.toml\n"
		}
	}
	sealed.Failed = !ending.OK || refused != nil
	return err
}

// splitLog reads the tool from the first line, which is written before any package's code runs.
func splitLog(log string) (tool, rest string) {
	first, rest, _ := strings.Cut(log, "\n")
	if tool, found := strings.CutPrefix(first, "installer: "); found && (tool == "uv" || tool == "pip") {
		return tool, rest
	}
	return "", log
}

// explain adds what installers report poorly: why the proxy did not connect them.
func explain(decisions []spec.Connection, failed bool) string {
	var notes strings.Builder
	for _, d := range decisions[:min(len(decisions), 20)] {
		if !d.Allowed || failed && d.Reason != "" {
			fmt.Fprintf(&notes, "glovebox: %s:%d: %s\n", d.Host, d.Port, d.Reason)
		}
	}
	return notes.String()
}

// installed lists distributions by the names of their .dist-info folders.
func installed(tree string) ([]spec.Package, error) {
	found, err := fs.Glob(os.DirFS(tree), "*-*.dist-info")
	packages := []spec.Package{}
	for _, folder := range found[:min(len(found), 10*maxRequirements)] {
		folder = strings.TrimSuffix(folder, ".dist-info")
		dash := strings.LastIndex(folder, "-")
		// Replay turns these into requirements, and a build step can name a folder anything.
		if pin, err := parseLine(folder[:dash] + "==" + folder[dash+1:]); err == nil && pin.text == pin.name+"=="+folder[dash+1:] && !strings.ContainsAny(pin.text, " ,") {
			packages = append(packages, spec.Package{Name: pin.name, Version: folder[dash+1:]})
		}
	}
	slices.SortFunc(packages, func(a, b spec.Package) int { return strings.Compare(a.Name, b.Name) })
	return packages, err
}
