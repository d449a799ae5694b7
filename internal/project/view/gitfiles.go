package view

import (
	"bytes"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/glovebox/glovebox/internal/project/changeset"
	"github.com/glovebox/glovebox/internal/project/git"
	"github.com/glovebox/glovebox/internal/spec"
)

// What may leave a git folder is listed, and all else is left out: hooks and configuration, but also
// alternates, grafts, attributes, and the to-do list of a rebase, which can name commands.
var (
	// ownFiles belong to one working tree.
	ownFiles = []string{"HEAD", "ORIG_HEAD", "MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "MERGE_AUTOSTASH", "SQUASH_MSG", "CHERRY_PICK_HEAD", "REVERT_HEAD", "index", "logs/HEAD"}
	// sharedFiles and sharedFolders belong to all the working trees of a repository.
	sharedFiles   = []string{"packed-refs", "shallow"}
	sharedFolders = []string{"refs", "logs", "reftable"}
	// underWay hold the steps that are left of a rebase or the like. They may go, but not come.
	underWay = []string{"rebase-merge", "rebase-apply", "sequencer", "REBASE_HEAD"}
	// passing are files that git writes in passing, and can do without. They count as no change.
	passing = []string{"COMMIT_EDITMSG", "FETCH_HEAD", "AUTO_MERGE", "gc.log", "gc.pid", "description", "info/refs", "objects/info/packs"}
	// caches begin the paths of what only makes git quicker. They count as no change either.
	caches = []string{"objects/info/commit-graph", "objects/pack/multi-pack-index"}
)

// isObject says whether a path is that of a loose object, a pack or a large file of git's, whose name is its digest.
func isObject(at string) bool {
	_, inGit, found := strings.Cut("/"+at, "/.git/")
	before, rest, isStored := strings.Cut("/"+inGit, "/objects/")
	// `git maintenance` calls its packs loose-DIGEST.
	digest := strings.TrimPrefix(strings.TrimPrefix(strings.TrimSuffix(path.Base(rest), path.Ext(rest)), "pack-"), "loose-")
	return found && isStored && !strings.Contains(before, "/refs/") && !strings.HasPrefix(rest, "info/") && len(digest) >= 38 && strings.Trim(digest, "0123456789abcdef") == ""
}

// sortGit classifies an entry if it is in a git folder, and says whether it counts as a change at all.
func (c *classifier) sortGit(e *changeset.Entry) (inGit, counts bool) {
	at := string(e.Path)
	above, rest, inGit := strings.Cut("/"+at+"/", "/.git/")
	if !inGit || c.obeyed.above(strings.TrimPrefix(above, "/")) != "" {
		return false, true
	}
	repository, rest := c.submodule(strings.TrimPrefix(above+"/.git", "/"), strings.TrimSuffix(rest, "/"))
	top, _, _ := strings.Cut(rest, "/")
	plain := func(s state) bool { return s.Type != changeset.Link }
	e.Item = name(repository)
	switch own, mine := c.worktreeFile(repository, rest); {
	case slices.Contains(passing, own) || isCache(rest) || strings.HasSuffix(rest, ".sample") || strings.HasSuffix(rest, ".lock"):
		return true, false
	case top == "objects" && e.Before.Type != changeset.Absent && rest != "objects/info/alternates":
		return true, false // what is there stays as it is
	case e.After.Type == changeset.Folder && e.Before.Type == changeset.Absent:
		// Git needs some folders even when they are empty. No other is made unless a file needs it.
		e.Git, e.Implied = changeset.GitObject, e.Implied || rest != "refs" && rest != "objects" && top != "refs"
	case isFolder(*e) && (e.After.Type == changeset.Absent || e.Before.Type == changeset.Folder):
		e.Git, e.Implied = changeset.GitState, true
		return true, e.After.Type == changeset.Absent
	case rest == "":
		e.LeftOut = changeset.ObeyedByGit
	case isObject(at) && plain(e.After) && (top == "objects" || top == "lfs"):
		e.Git = changeset.GitObject
	case plain(e.After) && plain(e.Before) && (mine && (slices.Contains(ownFiles, own) || isSharedIndex(own) || spec.Within(own, "reftable")) || isShared(rest)):
		e.Git = changeset.GitState
	case mine && (isUnderWay(own) || strings.HasPrefix(own, "BISECT_")) && e.After.Type == changeset.Absent:
		e.Git = changeset.GitState
	case mine && isUnderWay(own):
		e.Item, e.LeftOut = name(repository+"/"+strings.TrimSuffix(rest, own)+strings.Split(own, "/")[0]), changeset.Unfinished
	default:
		e.Item, e.LeftOut = name(repository+"/"+top), changeset.ObeyedByGit
	}
	return true, true
}

func isUnderWay(own string) bool { return slices.Contains(underWay, strings.Split(own, "/")[0]) }

func isCache(rest string) bool {
	return slices.ContainsFunc(caches, func(start string) bool { return strings.HasPrefix(rest, start) })
}

// isSharedIndex knows the larger part of a split index.
func isSharedIndex(at string) bool { return strings.HasPrefix(path.Base(at), "sharedindex.") }

func isShared(rest string) bool {
	top, _, _ := strings.Cut(rest, "/")
	// A replace ref makes git show one commit in place of another.
	return slices.Contains(sharedFiles, rest) || slices.Contains(sharedFolders, top) && rest != "logs/HEAD" && !spec.Within(rest, "refs/replace")
}

// submodule steps from a git folder into that of a submodule, if a path lies in one that the project already has.
func (c *classifier) submodule(repository, rest string) (string, string) {
	own := rest
	if linked, found := strings.CutPrefix(rest, "worktrees/"); found { // each working tree has submodules of its own
		_, own, _ = strings.Cut(linked, "/")
	}
	if !strings.HasPrefix(own, "modules/") {
		return repository, rest
	} else if _, mine := c.worktreeFile(repository, rest); own != rest && !mine {
		return repository, rest
	}
	for end := len(rest) - len(own) + len("modules/"); end < len(rest); end++ {
		if rest[end] == '/' && c.existed(name(repository+"/"+rest[:end]+"/HEAD")) {
			return c.submodule(repository+"/"+rest[:end], rest[end+1:])
		}
	}
	return repository, rest
}

// worktreeFile returns a path as the working tree that it belongs to knows it, and whether that tree is in the project.
func (c *classifier) worktreeFile(repository, rest string) (own string, mine bool) {
	linked, found := strings.CutPrefix(rest, "worktrees/")
	if !found {
		return rest, repository != ".git" || c.repo.Own == c.repo.Common
	}
	id, own, _ := strings.Cut(linked, "/")
	root, below := c.project.Locate(name(repository + "/worktrees/" + id))
	tree := git.Pointer(root.Name()+"/"+below, "gitdir")
	return own, tree != "" && spec.Within(tree, string(c.view.Folders[0]))
}

// packsReplaceRef says whether an entry is a packed-refs with a replace ref that the user does not have. `git gc` moves them there.
func (c *classifier) packsReplaceRef(e changeset.Entry) bool {
	if e.Path != e.Item+"/packed-refs" || e.After.Type != changeset.File {
		return false
	} else if e.After.Size > git.MaxIndex {
		return true
	}
	packed, err := c.set.Content(e.After)
	if err != nil || !bytes.Contains(packed, []byte("refs/replace/")) {
		return err != nil
	}
	own := map[string]bool{}
	for line := range bytes.Lines(c.usersFile(e.Path, git.MaxIndex)) {
		own[string(line)] = true
	}
	for line := range strings.Lines(string(packed)) {
		if !strings.Contains(line, "refs/replace/") || own[line] {
			continue
		}
		object, ref, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		if !fs.ValidPath(ref) || !spec.Within(ref, "refs/replace") || string(c.usersFile(e.Item+"/"+name(ref), git.MaxText)) != object+"\n" {
			return true
		}
	}
	return false
}

// settleFormats is for a git folder whose format has changed, and which git would take for damaged without its
// config. A new repository gets one with only the format in it. In one that the user had, all is left out.
func (c *classifier) settleFormats(entries []changeset.Entry) (err error) {
	changed := map[name]bool{}
	for i := range entries {
		e, repository := &entries[i], name(path.Dir(string(entries[i].Path)))
		if e.Path != repository+"/config" || !strings.Contains("/"+string(e.Path), "/.git/") || e.After.Type != changeset.File || e.After.Size > git.MaxText {
			continue
		}
		config, _ := c.set.Content(e.After) // what cannot be read is not applied
		switch format := git.Format(config); {
		case format == git.Format(c.usersFile(e.Path, git.MaxText)):
		case c.existed(repository):
			changed[repository] = true
		case e.LeftOut == changeset.ObeyedByGit && path.Base(string(repository)) == ".git" && e.Item == e.Path:
			e.Item, e.LeftOut, e.Git, e.Note = repository, "", changeset.GitState, "of its config, only the format of the repository is kept"
			if e.After.SHA256, e.After.Size, err = c.set.Keep(strings.NewReader(format), nil); err != nil {
				return err
			}
		}
	}
	for i, e := range entries {
		if e.Git != "" && changed[e.Item] {
			entries[i].LeftOut = changeset.OtherFormat
		}
	}
	return nil
}

// usersFile returns a file of the real folder, or nothing.
func (c *classifier) usersFile(at name, limit int64) []byte {
	root, below := c.project.Locate(at)
	content, _ := root.ReadFile(below, limit)
	return content
}
