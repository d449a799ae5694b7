package view

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/glovebox/glovebox/internal/project/folder"
)

// listingName must change with the rules for what is listed, or for what is a secret.
const listingName = "listing1"

// listing has the names in each folder of a project, by the folder's path. It says where the
// secrets are and, afterwards, which files the user has added or removed while the sandbox ran.
type listing map[string]listedFolder

type listedFolder struct {
	Inode uint64
	Mode  fs.FileMode
	// Changed is its ctime, which any change to its names moves. It is zero if that was too recent to rely on.
	Changed int64
	// Names, and those of them that are Folders to list or Secrets, are joined by slashes, which no name has.
	Names, Folders, Secrets string
	// IsGit says that it has a HEAD, as a git folder does.
	IsGit bool
}

// clockTick is more than the longest step of the clock that the kernel stamps files with.
const clockTick = 20 * time.Millisecond

// isListed passes over what package managers and git fill, which is large and has no secrets of the user's.
func isListed(parent listedFolder, name string) bool {
	return name != "node_modules" && name != "site-packages" && (name != "objects" || !parent.IsGit)
}

func (f listedFolder) has(name string) bool { return strings.Contains(f.Names, "/"+name+"/") }

// takeListing writes a listing to a file. It reads again only the folders that have changed since the remembered one.
func takeListing(ctx context.Context, root *folder.Folder, file, remembered string) (listing, error) {
	_ = os.Link(remembered, file) // the first time there is none
	before, now, began := readListing(file), listing{}, time.Now()
	if before.isCurrent(root) {
		return before, nil
	}
	var mu sync.Mutex
	for next := []string{"."}; len(next) > 0; {
		level := next
		next = nil
		onEveryCore(level, func(name string) bool {
			if listed, ok := before.renew(root, name, began); ok {
				mu.Lock()
				defer mu.Unlock()
				now[name] = listed
				for below := range names(listed.Folders) {
					next = append(next, strings.TrimPrefix(name+"/"+below, "./"))
				}
			}
			return ctx.Err() == nil
		})
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return now, now.write(file, remembered)
}

func (f listedFolder) describes(info folder.Info) bool {
	return f.Inode == info.Inode && f.Changed == info.Changed.UnixNano()
}

// renew returns what a folder holds now, and false if it is no folder any more.
func (l listing) renew(root *folder.Folder, name string, began time.Time) (listedFolder, bool) {
	info, err := root.Glance(name)
	if err != nil || !info.Mode.IsDir() {
		return listedFolder{}, false
	} else if l[name].describes(info) {
		return l[name], true
	}
	listed, err := listFolder(root, name, info)
	if err != nil {
		listed = listedFolder{Inode: info.Inode, Mode: info.Mode.Perm(), Changed: info.Changed.UnixNano()} // the sandbox cannot list it either
	}
	if info.ChangedSince(began.Add(-clockTick)) {
		listed.Changed = 0
	}
	return listed, true
}

func (l listing) isCurrent(root *folder.Folder) bool {
	return len(l) > 0 && onEveryCore(slices.AppendSeq(make([]string, 0, len(l)), maps.Keys(l)), func(name string) bool {
		info, _ := root.Glance(name)
		return l[name].describes(info)
	})
}

// onEveryCore visits the paths until one visit returns false, and says whether none did.
func onEveryCore(paths []string, visit func(string) bool) bool {
	var stopped atomic.Bool
	var all sync.WaitGroup
	for part := range slices.Chunk(paths, max(100, len(paths)/runtime.GOMAXPROCS(0)+1)) {
		all.Go(func() {
			for i := 0; i < len(part) && !stopped.Load(); i++ {
				if !visit(part[i]) {
					stopped.Store(true)
				}
			}
		})
	}
	all.Wait()
	return !stopped.Load()
}

func listFolder(root *folder.Folder, name string, info folder.Info) (listedFolder, error) {
	entries, err := root.ReadDir(name)
	listed := listedFolder{Inode: info.Inode, Mode: info.Mode.Perm(), Changed: info.Changed.UnixNano()}
	var all, folders, secrets strings.Builder
	for _, entry := range entries {
		all.WriteString("/" + entry.Name())
	}
	listed.Names = all.String() + "/"
	listed.IsGit = listed.has("HEAD")
	for _, entry := range entries {
		if entry.IsDir() && isListed(listed, entry.Name()) {
			folders.WriteString("/" + entry.Name())
		} else if !entry.IsDir() && secrecy(name, entry.Name()) != public {
			secrets.WriteString("/" + entry.Name())
		}
	}
	listed.Folders, listed.Secrets = folders.String(), secrets.String()
	return listed, err
}

// fields are what a listing's file has of a folder, each ended by a NUL. Reading that copies nothing, which a start would feel.
func (f listedFolder) fields(name string) []string {
	return []string{name, fmt.Sprint(f.Inode), fmt.Sprint(uint32(f.Mode)), fmt.Sprint(f.Changed), f.Names, f.Folders, f.Secrets, strconv.FormatBool(f.IsGit)}
}

// readListing takes one that is missing or cut short for empty.
func readListing(file string) listing {
	content, _ := os.ReadFile(file)
	rest, whole := strings.CutSuffix(string(content), listingEnd)
	next := func() (field string) {
		field, rest, _ = strings.Cut(rest, "\x00")
		return field
	}
	number := func() uint64 {
		n, _ := strconv.ParseUint(next(), 10, 64) // a wrong one only has the folder read again
		return n
	}
	l := make(listing, strings.Count(rest, "\x00")/8)
	for whole && rest != "" {
		name := next()
		l[name] = listedFolder{number(), fs.FileMode(number()), int64(number()), next(), next(), next(), next() == "true"}
	}
	return l
}

const listingEnd = "/end/"

// names yields those of Names, Folders or Secrets.
func names(joined string) iter.Seq[string] {
	return strings.FieldsFuncSeq(joined, func(r rune) bool { return r == '/' })
}

// write replaces both files, and changes neither in place, since other views share them.
func (l listing) write(file, remembered string) error {
	var content bytes.Buffer
	for name, f := range l {
		content.WriteString(strings.Join(f.fields(name), "\x00") + "\x00")
	}
	content.WriteString(listingEnd)
	os.Remove(file)
	if err := os.WriteFile(file, content.Bytes(), 0o600); err != nil {
		return err
	}
	// If this fails, the next start is only slower.
	if part := filepath.Join(filepath.Dir(file), rand.Text()); os.Link(file, part) == nil {
		_ = os.Rename(part, remembered)
	}
	return nil
}
