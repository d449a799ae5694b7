package image

import (
	"crypto/md5" // what dpkg records. Nobody can make a secret have the digest of a package's file.
	"encoding/hex"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox/glovebox/internal/spec"
)

// Programs need their settings in /etc, and data that was generated for them in /var/lib.
// Both also hold the host's secrets and identity. The rule that parts them asks dpkg:
//
//   - A file in /etc is shown if all may read it and it is byte for byte one that a package
//     brought. So it tells nothing but which packages there are.
//   - So is one that a package made as it was installed, if ucf says that it has not been
//     changed since, and a package brought a link to it or its folder from /usr.
//   - A link in /etc is shown if a package brought it, or if it is in a package's folder and
//     leads to that folder's own files or into /usr/share.
//   - A folder of /var/lib is shown if a package brought both it and a link from /usr into
//     it, and root owns all that is in it.
//
// One file is shown even when it has been changed: see isCryptoPolicy.
type packaged struct {
	files map[string][]byte
	links map[string]string
	// originals has the status of each file that is a copy.
	originals map[string]fs.FileInfo
	folders   []string
	data      []string
	// withheld are the packages' own files in /etc that have been changed.
	withheld []string
}

const maxSettingSize = 4 << 20

// brought also knows a copy that a package made of its own template, in its own folder.
func (d *dpkg) brought(name string, content []byte) bool {
	sum := md5.Sum(content)
	digest := hex.EncodeToString(sum[:])
	if known, listed := d.conffiles[name]; listed {
		return digest == known
	} else if digest == d.generated[name] && d.links(topFolder(name), func(target string) bool { return spec.Within(name, target) }) {
		return true
	}
	return slices.ContainsFunc(slices.Concat(d.owners[name], d.owners[topFolder(name)]), func(owner string) bool {
		if _, read := d.digests[owner]; !read {
			d.digests[owner] = d.info(owner, "md5sums")
		}
		return strings.Contains(d.digests[owner], digest)
	})
}

// isCryptoPolicy knows the file in which hosts commonly turn ciphers off. It has no place for a secret, and no JVM starts without it.
func isCryptoPolicy(name string) bool { return strings.HasSuffix(name, "/security/java.security") }

// topFolder is /etc/NAME for all at or below that.
func topFolder(name string) string {
	top, _, _ := strings.Cut(strings.TrimPrefix(name, "/etc/"), "/")
	return "/etc/" + top
}

// findPackaged applies the rule. It leaves out the paths that are shown by other means.
func findPackaged(root string, taken func(name string) bool) (*packaged, error) {
	d, err := readDpkg(root)
	if err != nil {
		return nil, err
	}
	p := &packaged{files: map[string][]byte{}, links: map[string]string{}, originals: map[string]fs.FileInfo{}}
	made := map[string]string{}
	err = filepath.WalkDir(root+"/etc", func(host string, entry fs.DirEntry, err error) error {
		name := strings.TrimPrefix(host, root)
		if name == "/etc" || err != nil { // what we may not read is not for all
			return nil
		}
		info, err := entry.Info()
		switch owned := d.owners[name] != nil; {
		case err != nil:
		case entry.IsDir() && (taken(name) || info.Mode()&0o5 != 0o5 || d.owners[topFolder(name)] == nil):
			return fs.SkipDir
		case entry.IsDir() && owned:
			p.folders = append(p.folders, name)
		case taken(name) || d.owners[topFolder(name)] == nil:
		case entry.Type() == fs.ModeSymlink && owned:
			p.links[name], _ = os.Readlink(host)
		case entry.Type() == fs.ModeSymlink:
			made[name], _ = os.Readlink(host)
		case entry.Type().IsRegular() && info.Mode()&0o4 != 0 && info.Size() <= maxSettingSize:
			if content, err := os.ReadFile(host); err == nil && (d.brought(name, content) || owned && isCryptoPolicy(name)) {
				p.files[name], p.originals[name] = content, info
			} else if owned || d.generated[name] != "" {
				p.withheld = append(p.withheld, name)
			}
		}
		return nil
	})
	for name, target := range made {
		end := resolveLink(name, target)
		if _, shown := p.files[end]; shown && topFolder(end) == topFolder(name) || strings.HasPrefix(end, "/usr/share/") {
			p.links[name] = target
		}
	}
	p.data = d.linkedData()
	return p, err
}

// linkedData returns the folders of /var/lib that the rule shows.
func (d *dpkg) linkedData() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d.owners)), func(folder string) bool {
		leadsIn := func(target string) bool { return spec.Within(target, folder) }
		return !strings.HasPrefix(folder, "/var/lib/") || !d.links(folder, leadsIn) || !holdsOnlyRootsFiles(d.root+folder)
	})
}

// holdsOnlyRootsFiles is false for the folder of a service, which has files of its own user's, or a socket.
func holdsOnlyRootsFiles(folder string) bool {
	return filepath.WalkDir(folder, func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil || !ownedByRoot(info) || entry.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 || name == folder && !entry.IsDir() {
			return fs.ErrPermission
		}
		return nil
	}) == nil
}
