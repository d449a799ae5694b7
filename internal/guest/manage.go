package guest

import (
	"errors"
	"io"
	"io/fs"
	"strconv"
)

// load gives the init a module that most sandboxes never need, ahead of whatever is asked next.
func (s *Session) load(module string) {
	s.loading.Lock()
	defer s.loading.Unlock()
	if !s.loaded[module] {
		s.loaded[module] = true
		s.order("load", ownFolder+module, string(program("python/"+module)))
	}
}

// FollowInstalls has each Python that the init forks from now on, if it is kept, find packages that are installed later.
func (s *Session) FollowInstalls() { s.load(installsModule) }

// AssistRenames is for a sandbox with overlays, before any process starts.
func (s *Session) AssistRenames() { s.load("glovebox_renames.py") }

func (s *Session) manage(selection Selection, path string, maxBytes int64, arguments ...string) *Download {
	s.load("glovebox_manage.py")
	return s.Download(selection, path, 1, maxBytes, arguments...)
}

// Stat gives one entry, without content and under a name that means nothing. It follows no link at the end of the path.
func (s *Session) Stat(path string) *Download { return s.manage(oneStatus, path, 0) }

// List gives the entries of one folder, without content.
func (s *Session) List(path string) *Download { return s.manage(listing, path, 0) }

// Range is a download of OneFile that holds a part of it. A negative length means all the rest.
func (s *Session) Range(path string, offset, length, maxBytes int64) *Download {
	return s.manage("range", path, maxBytes, strconv.FormatInt(offset, 10), strconv.FormatInt(length, 10))
}

// Change is a change to files that is under way.
type Change struct{ down *Download }

// Wait returns when it has been made, or has failed.
func (c Change) Wait() error {
	switch _, err := c.down.Next(); {
	case err == nil:
		return protocolError("an entry where none was asked for")
	case !errors.Is(err, io.EOF):
		return err
	}
	return nil
}

// Close abandons what is left of it.
func (c Change) Close() error { return c.down.Close() }

// Chmod sets the permissions of what is not a link.
func (s *Session) Chmod(path string, mode fs.FileMode) Change {
	return Change{s.manage("chmod", path, 0, strconv.Itoa(int(mode.Perm())))}
}

// Mkdir makes a folder and those above it, unless it is there.
func (s *Session) Mkdir(path string, mode fs.FileMode) Change {
	return Change{s.manage("mkdir", path, 0, strconv.Itoa(int(mode.Perm())))}
}

// Move renames, and makes the folders above the new name.
func (s *Session) Move(from, to string) Change { return Change{s.manage("move", from, 0, to)} }

// Carry is Move, but copies and removes where the two paths are on different filesystems.
func (s *Session) Carry(from, to string) Change {
	s.loadOverwrite()
	return Change{s.manage("carry", from, 0, to)}
}

// Overwrite is an Upload of files alone, by their absolute paths, each into the one that is there.
// Their extended attributes that begin with prefix become these.
func (s *Session) Overwrite(prefix string, attributes map[string]string) *Upload {
	s.loadOverwrite()
	fields := []string{"overwrite", prefix}
	for name, value := range attributes {
		fields = append(fields, name, value)
	}
	return s.upload(fields...)
}

func (s *Session) loadOverwrite() {
	s.loadInspect()
	s.load("glovebox_overwrite.py")
}

// Remove removes a file, a link or a folder, which must be empty unless recursive is set.
func (s *Session) Remove(path string, recursive bool) Change {
	return Change{s.manage("remove", path, 0, flag(recursive))}
}

// flag is a field that Python takes for true or false.
func flag(set bool) string {
	if set {
		return "1"
	}
	return ""
}
