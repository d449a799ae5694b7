package view

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/gob"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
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
	// Names and Folders are joined by slashes, which no name has. One text decodes far quicker than a list.
	Names, Folders string
	Secrets        []string
}

// clockTick is more than the longest step of the clock that the kernel stamps files with.
const clockTick = 20 * time.Millisecond

// isListed passes over what package managers and git fill, which is large and has no secrets of the user's.
func isListed(parent listedFolder, name string) bool {
	return name != "node_modules" && name != "site-packages" && (name != "objects" || !parent.has("HEAD"))
}

func (f listedFolder) has(name string) bool { return strings.Contains(f.Names, "/"+name+"/") }

// takeListing writes a listing to a file. It reads again only the folders that have changed since the remembered one.
func takeListing(ctx context.Context, root *folder.Folder, file, remembered string) (listing, error) {
	_ = os.Link(remembered, file) // the first time there is none
	before, now, changed, began := readListing(file), listing{}, false, time.Now()
	for left := []string{"."}; len(left) > 0 && ctx.Err() == nil; {
		name := left[len(left)-1]
		left = left[:len(left)-1]
		info, err := root.Glance(name)
		if err != nil || !info.Mode.IsDir() {
			continue
		}
		listed := before[name]
		if listed.Inode != info.Inode || listed.Changed != info.Changed.UnixNano() {
			if listed, err = listFolder(root, name, info); err != nil {
				continue // then the sandbox cannot list it either
			} else if changed = true; info.ChangedSince(began.Add(-clockTick)) {
				listed.Changed = 0
			}
		}
		now[name] = listed
		for below := range strings.FieldsFuncSeq(listed.Folders, func(r rune) bool { return r == '/' }) {
			left = append(left, strings.TrimPrefix(name+"/"+below, "./"))
		}
	}
	if !changed || ctx.Err() != nil {
		return now, ctx.Err()
	}
	return now, now.write(file, remembered)
}

func listFolder(root *folder.Folder, name string, info folder.Info) (listedFolder, error) {
	entries, err := root.ReadDir(name)
	listed := listedFolder{Inode: info.Inode, Mode: info.Mode.Perm(), Changed: info.Changed.UnixNano()}
	var names, folders strings.Builder
	for _, entry := range entries {
		names.WriteString("/" + entry.Name())
	}
	listed.Names = names.String() + "/"
	for _, entry := range entries {
		if entry.IsDir() && isListed(listed, entry.Name()) {
			folders.WriteString("/" + entry.Name())
		} else if !entry.IsDir() && secrecy(path.Base(name), entry.Name()) != public {
			listed.Secrets = append(listed.Secrets, entry.Name())
		}
	}
	listed.Folders = folders.String()
	return listed, err
}

// readListing takes one that is missing or damaged for empty.
func readListing(file string) (l listing) {
	content, _ := os.ReadFile(file)
	if gob.NewDecoder(bytes.NewReader(content)).Decode(&l) != nil {
		return nil
	}
	return l
}

// write replaces both files, and changes neither in place, since other views share them.
func (l listing) write(file, remembered string) error {
	var content bytes.Buffer
	if err := gob.NewEncoder(&content).Encode(l); err != nil {
		return err
	}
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
