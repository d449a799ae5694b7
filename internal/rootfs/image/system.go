// Package image provides what a sandbox sees as its root: a listed view of the
// host's programs, or an unpacked OCI image.
package image

import (
	"fmt"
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

const localTime = "/etc/localtime"

// merged are links into /usr on most hosts, and folders on the rest.
var merged = []string{"/bin", "/sbin", "/lib", "/lib32", "/lib64"}

// System returns a read-only view of this host's programs and libraries, with a made-up /etc.
func System() spec.Image { return systemAt("") }

// systemAt takes the host's files from below a root.
func systemAt(root string) spec.Image {
	img := spec.Image{
		Name: spec.SystemImage, ID: spec.SystemImage,
		Env:   []string{"PATH=/usr/local/bin:/usr/bin:/bin"},
		Binds: map[string]string{},
		Links: map[string]string{localTime: "/usr/share/zoneinfo/UTC"},
		Files: etcFiles(),
	}
	for _, path := range merged {
		if target, err := os.Readlink(root + path); err == nil {
			img.Links[path] = target
		} else if _, err := os.Stat(root + path); err == nil {
			img.Binds[path] = root + path
		}
	}
	for _, path := range shown {
		if _, err := os.Stat(root + path); err == nil {
			img.Binds[path] = root + path
		}
	}
	for _, path := range []string{"/usr/local/bin/python3", "/usr/bin/python3"} {
		if info, err := os.Stat(root + path); err == nil {
			img.ID += fmt.Sprintf("-%x-%x", info.Size(), info.ModTime().Unix())
		}
	}
	return img
}
