// Package image provides what a sandbox sees as its root: a listed view of the
// host's programs, or an unpacked OCI image.
package image

import (
	"fmt"
	"maps"
	"os"

	"github.com/glovebox/glovebox/internal/spec"
)

// shown is what the system image shows of any host; packaged.go adds to it by a rule. It names folders below
// /usr one by one, because /usr/src and /usr/local/etc often hold an
// application and its secrets.
var shown = []string{
	"/usr/bin", "/usr/sbin", "/usr/lib", "/usr/lib32", "/usr/lib64", "/usr/libexec", "/usr/include", "/usr/share",
	"/usr/local/bin", "/usr/local/lib", "/usr/local/lib64", "/usr/local/include",
	"/etc/ld.so.cache",
	"/etc/alternatives",               // Debian reaches numpy's BLAS, awk and cc through it
	"/etc/matplotlibrc", "/etc/fonts", // Debian's matplotlib does not start without them
	"/etc/mime.types", "/etc/protocols", "/etc/services", "/etc/os-release",
	// Public CA roots, where Debian, Alpine, Fedora, Arch and SUSE keep them. Private keys are in folders beside these.
	"/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/pki/tls/certs", "/etc/pki/tls/cert.pem", "/etc/pki/ca-trust/extracted",
	"/etc/ca-certificates/extracted", "/etc/ssl/ca-bundle.pem", "/var/lib/ca-certificates",
}

const localTime, searchPath = "/etc/localtime", "PATH=/usr/local/bin:/usr/bin:/bin"

var pythons = []string{"/usr/local/bin/python3", "/usr/bin/python3"}

// merged are links into /usr on most hosts, and folders on the rest.
var merged = []string{"/bin", "/sbin", "/lib", "/lib32", "/lib64"}

// System returns a read-only view of this host's programs and libraries, with a made-up /etc.
func System() spec.Image { return systemAt("") }

// AliasPython ends the system image's PATH with a `python`, for a host that, like Debian, has only `python3`.
func AliasPython(img spec.Image) spec.Image {
	const folder = "/usr/local/aliases"
	for _, target := range pythons {
		if _, err := os.Stat(target); err == nil && img.Name == spec.SystemImage {
			img.Links = maps.Clone(img.Links)
			img.Links[folder+"/python"], img.Env = target, []string{searchPath + ":" + folder}
			break
		}
	}
	return img
}

// systemAt takes the host's files from below a root.
func systemAt(root string) spec.Image {
	img := spec.Image{
		Name: spec.SystemImage, ID: spec.SystemImage,
		Env:   []string{searchPath},
		Binds: map[string]string{},
		Links: map[string]string{localTime: "/usr/share/zoneinfo/UTC"},
		Files: etcFiles(),
	}
	for _, path := range merged {
		if target, err := os.Readlink(root + path); err == nil {
			img.Links[path] = target
		} else if _, err := os.Stat(root + path); err == nil {
			img.Binds[path], img.Bulk = root+path, append(img.Bulk, root+path)
		}
	}
	for _, path := range shown {
		if _, err := os.Stat(root + path); err == nil {
			if img.Binds[path] = root + path; spec.Within(path, "/usr") {
				img.Bulk = append(img.Bulk, root+path)
			}
		}
	}
	for _, path := range pythons {
		if info, err := os.Stat(root + path); err == nil {
			img.ID += fmt.Sprintf("-%x-%x", info.Size(), info.ModTime().Unix())
		}
	}
	return img
}
