package runs

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/sandbox"
)

// Replay returns the request that does a run again: the same code, inputs and
// policy, with its packages pinned to the versions that it got. It carries the
// recorded policy, so it is the operator's to ask for. Lookup gives the values
// of secrets that the run's profile does not have.
func (o Operator) Replay(ctx context.Context, run *store.Run, lookup func(name string) string) (Request, error) {
	s := o.service
	if !run.ErasedAt.IsZero() {
		return Request{}, errors.New("its contents were erased")
	} else if run.Request.Project != "" {
		return Request{}, fmt.Errorf("it ran on the folder %s, whose files are not in the record; run it again with --dir", run.Request.Project)
	}
	was, err := s.reload(ctx, run, lookup)
	if err != nil {
		return Request{}, err
	}
	if run.Install != nil {
		pin(&was, run.Install.Packages)
	}
	req := Request{
		Code: was.Code, Language: was.Language, Name: was.Name, Params: was.Params, Files: was.Files, Env: was.Env,
		Argv: was.Argv, Dir: was.Dir, Terminal: was.Terminal,
		Requirements: was.Requirements, NoCache: was.NoCache, Profile: run.Profile, Override: o.Override(was.Policy), Parent: run.ID,
	}
	if _, err := s.profile(run.Profile); err != nil {
		req.Profile = "" // it has been removed, but its policy is in the record
	}
	if stdin := run.Request.Stdin; stdin != nil {
		if stdin.SHA256 == "" {
			return req, fmt.Errorf("it read %d bytes of standard input, which is more than the record keeps; pass large inputs as files", stdin.Size)
		}
		content, err := s.store.Blob(ctx, stdin.SHA256)
		if err != nil {
			return req, err
		}
		req.Stdin = bytes.NewReader(content)
	}
	if run.Install != nil && run.Index != s.index { // or a private package's name would go to another index
		return req, fmt.Errorf("its packages came from %s, which is not the index in use; name it with --index-url", cmp.Or(run.Index, "PyPI"))
	}
	return req, nil
}

// pin holds a request to the versions that it got before.
func pin(req *sandbox.Request, packages []sandbox.Package) {
	// Lines with hashes are pinned already, and cannot be mixed with lines that have none.
	if strings.Contains(strings.Join(slices.Concat(req.Requirements, req.Policy.Packages), " "), "--hash") {
		return
	}
	pins := &req.Requirements
	if !req.Policy.Install {
		pins = &req.Policy.Packages
	}
	for _, p := range packages {
		if line := p.Name + "==" + p.Version; !slices.Contains(*pins, line) {
			*pins = append(slices.Clip(*pins), line)
		}
	}
}
