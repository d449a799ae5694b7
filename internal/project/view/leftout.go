package view

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/glovebox/glovebox/internal/project/changeset"
	"github.com/glovebox/glovebox/internal/project/git"
	"github.com/glovebox/glovebox/internal/spec"
)

// classifier says under which item each entry is shown, and why it is left out.
type classifier struct {
	*scanner
	obeyed obeyed
	// ignores go by the user's files, and by the sandbox's. It takes only one to leave a file out.
	ignores [2]*git.Ignores
	tracked [2]*git.Index
	// below turns a path of the project into one of its repository.
	below string
}

func (s *scanner) classify(ctx context.Context) (entries []changeset.Entry, _ error) {
	c := newClassifier(s)
	hasChildren := map[name]bool{}
	for _, e := range s.entries {
		hasChildren[name(path.Dir(string(e.Path)))] = true
	}
	for _, e := range s.entries {
		comesOrGoes := e.Before.Type == changeset.Absent || e.After.Type == changeset.Absent
		e.Item, e.Implied = e.Path, comesOrGoes && isFolder(e) && hasChildren[e.Path]
		if inGit, counts := c.sortGit(&e); !counts {
			continue
		} else if !inGit {
			c.sortFile(&e)
		}
		if s.masked[e.Path] {
			e.Item, e.LeftOut = e.Path, changeset.Secret
		}
		if entries = append(entries, e); ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	if err := c.settleFormats(entries); err != nil {
		return nil, err
	}
	return c.settleGit(entries), nil
}

func isFolder(e changeset.Entry) bool {
	return e.After.Type == changeset.Folder || e.After.Type == changeset.Absent && e.Before.Type == changeset.Folder
}

func newClassifier(s *scanner) *classifier {
	project := string(s.view.Folders[0])
	c := &classifier{scanner: s, obeyed: findObeyed(project, s.repo, s.listings[0])}
	top := cmp.Or(s.repo.Top, project)
	c.below = belowTop(git.Repository{Top: top}, project)

	_, everywhere := s.repo.UserFiles()
	everywhere += "\n" + string(git.Read(s.repo.Common, "info/exclude"))
	users := func(file string) []byte { return git.Read(top, file) }
	c.ignores[0], c.ignores[1] = git.NewIgnores([]byte(everywhere), users), git.NewIgnores([]byte(everywhere), func(file string) []byte {
		inside, isInside := strings.CutPrefix(file, c.below)
		if after := s.upper[name(inside)]; isInside && after.Type == changeset.File && after.Size <= git.MaxText {
			content, _ := s.set.Content(after.state)
			return content
		}
		return users(file)
	})
	c.tracked[0], _ = s.view.startIndex()
	if c.tracked[0] == nil && c.below == "" {
		c.tracked[0], _ = s.realIndex(s.ownIndex())
	}
	if after := s.upper[s.ownIndex()]; after.Staged != "" && c.below == "" {
		content, _ := s.set.Content(after.state)
		c.tracked[1], _ = git.ParseIndex(content)
	}
	return c
}

func (c *classifier) sortFile(e *changeset.Entry) {
	at := string(e.Path)
	if top := c.obeyed.above(at); top != "" {
		e.Item, e.LeftOut = name(top), changeset.Obeyed
	} else if e.After.Type == changeset.Link && c.obeyed.onTheWay[at] {
		e.LeftOut = changeset.Obeyed
	} else if c.makesBareRepository(*e) {
		e.LeftOut = changeset.ObeyedByGit
	} else if e.After.Type == changeset.Link && c.leadsOut(at, string(e.After.Target)) {
		e.LeftOut = changeset.LeadsOut
	} else {
		c.sortIgnored(e, at, isFolder(*e))
	}
}

// sortIgnored leaves an entry out if a path, which is its own or that of its repository, is ignored.
func (c *classifier) sortIgnored(e *changeset.Entry, at string, isFolder bool) {
	if at == "." || c.tracked[0].Tracks(c.below+at) || c.tracked[1].Tracks(c.below+at) {
		return
	}
	if top := cmp.Or(c.ignores[0].Ignored(c.below+at, isFolder), c.ignores[1].Ignored(c.below+at, isFolder)); len(top) > len(c.below) {
		e.Item, e.LeftOut = name(top[len(c.below):]), changeset.Ignored
	}
}

// makesBareRepository covers a git folder under another name. Git takes any folder with a HEAD for one,
// given two more entries, and then obeys its configuration, as soon as a shell's prompt runs git in there.
func (c *classifier) makesBareRepository(e changeset.Entry) bool {
	dir, base := path.Split(string(e.Path))
	if e.After.Type == changeset.Absent || e.After.Type == changeset.Folder {
		return false
	}
	for above := range changeset.Above(e.Path) {
		if path.Base(string(above)) == "hooks" && c.existed(name(path.Join(path.Dir(string(above)), "HEAD"))) {
			return true
		}
	}
	return base == "HEAD" || (base == "config" || base == "commondir") && c.existed(name(dir+"HEAD"))
}

func (c *classifier) existed(at name) bool {
	root, below := c.project.Locate(at)
	return root.Has(below)
}

func (c *classifier) leadsOut(at, target string) bool {
	if inside, isInside := strings.CutPrefix(target+"/", string(c.view.Folders[0])+"/"); isInside {
		return slices.Contains(strings.Split(inside, "/"), "..")
	}
	// A virtual environment is no use without its link to the interpreter.
	isPython := func(file string) bool {
		return path.Base(path.Dir(file)) == "bin" && strings.HasPrefix(path.Base(file), "python")
	}
	return !spec.LinkStaysInside(at, target) && (!isPython(at) || !isPython(target))
}

// settleGit treats the entries of each git folder as a whole.
func (c *classifier) settleGit(entries []changeset.Entry) []changeset.Entry {
	counts, withheld := map[name]bool{}, map[name]string{}
	for i, e := range entries {
		if e.Git != "" && !isFolder(e) {
			counts[e.Item] = true
		}
		if e.Git != "" && c.packsReplaceRef(e) {
			withheld[e.Item] = changeset.ReplaceRef
		} else if e.Git != "" && e.After.Type == changeset.File && strings.HasSuffix(string(e.Path), "/reftable/tables.list") {
			entries[i].Note = "its branches are in a reftable, which is not read: see `git reflog --all` and `git replace --list` afterwards"
		}
		if e.Git == "" || e.After.Type != changeset.File || !changeset.IsIndex(e.Path) && !isSharedIndex(string(e.Path)) {
			continue
		}
		if e.After.Staged == "" {
			withheld[e.Item] = changeset.UnknownIndex
		}
		if at := slices.IndexFunc(c.restaged[e.Path], func(staged string) bool { return c.obeyed.above(staged) != "" }); at >= 0 {
			entries[i].Note = fmt.Sprintf("%.200q is staged or committed: a checkout would write it, and %s", c.restaged[e.Path][at], changeset.Obeyed)
		}
	}
	for i, e := range entries {
		if e.Git != "" && withheld[e.Item] != "" {
			entries[i].LeftOut = withheld[e.Item]
		}
	}
	entries = slices.DeleteFunc(entries, func(e changeset.Entry) bool { return e.Git != "" && !e.Implied && !counts[e.Item] })
	for i, e := range entries {
		if tree, _, nested := strings.Cut(string(e.Item), "/.git"); nested && e.Git != "" && e.LeftOut == "" { // as a build's clone of a library is
			c.sortIgnored(&entries[i], tree, true)
		}
	}
	return entries
}
