package image

import (
	"os"
	"path"
	"slices"
	"strings"
)

const dpkgFolder = "/var/lib/dpkg"

// dpkg reads the package database of the system below a root.
type dpkg struct {
	root string
	// owners has the packages that brought each path in /etc, and each folder directly in /var/lib.
	owners map[string][]string
	// conffiles has the digest that each file of settings came with.
	conffiles map[string]string
	// generated has the digest of each file that ucf has installed, and targets caches where each package's links in /usr lead.
	generated map[string]string
	targets   map[string][]string
	// digests caches the packages' lists of digests.
	digests map[string]string
}

func readDpkg(root string) (*dpkg, error) {
	status, err := os.ReadFile(root + dpkgFolder + "/status")
	if err != nil {
		return nil, err
	}
	d := &dpkg{root: root, owners: map[string][]string{}, conffiles: map[string]string{}, digests: map[string]string{}}
	for line := range strings.Lines(string(status)) {
		if !strings.HasPrefix(line, " /etc/") {
			continue
		} else if fields := strings.Fields(line); len(fields) >= 2 {
			d.conffiles[fields[0]] = fields[1]
		}
	}
	d.generated, d.targets = map[string]string{}, map[string][]string{}
	hashes, _ := os.ReadFile(root + "/var/lib/ucf/hashfile") // ucf may not be installed
	for line := range strings.Lines(string(hashes)) {
		digest, name, _ := strings.Cut(strings.TrimSpace(line), "  ")
		d.generated[name] = digest
	}
	entries, err := os.ReadDir(root + dpkgFolder + "/info")
	for _, entry := range entries {
		name, isList := strings.CutSuffix(entry.Name(), ".list")
		if !isList {
			continue
		}
		for line := range strings.SplitSeq(d.info(name, "list"), "\n") {
			if strings.HasPrefix(line, "/etc/") || strings.HasPrefix(line, "/var/lib/") && strings.Count(line, "/") == 3 {
				d.owners[line] = append(d.owners[line], name)
			}
		}
	}
	return d, err
}

// info is empty for a package that has no such file.
func (d *dpkg) info(name, kind string) string {
	text, _ := os.ReadFile(d.root + dpkgFolder + "/info/" + name + "." + kind)
	return string(text)
}

func resolveLink(name, target string) string {
	if path.IsAbs(target) {
		return path.Clean(target)
	}
	return path.Join(path.Dir(name), target)
}

// links says whether a package that owns a folder has brought a link in /usr whose target passes a test.
func (d *dpkg) links(folder string, test func(target string) bool) bool {
	return slices.ContainsFunc(d.owners[folder], func(owner string) bool {
		if d.targets[owner] == nil {
			d.targets[owner] = []string{}
			for name := range strings.SplitSeq(d.info(owner, "list"), "\n") {
				if !strings.HasPrefix(name, "/usr/") {
					continue
				}
				if target, err := os.Readlink(d.root + name); err == nil {
					d.targets[owner] = append(d.targets[owner], resolveLink(name, target))
				}
			}
		}
		return slices.ContainsFunc(d.targets[owner], test)
	})
}
