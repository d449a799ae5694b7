package image

import (
	"fmt"

	"github.com/glovebox/glovebox/internal/spec"
)

// etcFiles returns the files that tell a sandbox who and where it is, by their
// paths inside. No resolver is named: the proxy resolves names. A lookup that a
// client makes itself fails on loopback, where the init can count it.
func etcFiles() map[string]string {
	return map[string]string{
		"/etc/passwd": fmt.Sprintf("root:x:0:0::/root:/bin/false\n%s:x:%d:%[2]d::%s:/bin/sh\nnobody:x:65534:65534::/nonexistent:/bin/false\n",
			spec.User, spec.UID, spec.Home),
		"/etc/group":         fmt.Sprintf("root:x:0:\n%s:x:%d:\nnogroup:x:65534:\n", spec.User, spec.UID),
		"/etc/hostname":      spec.Hostname + "\n",
		"/etc/hosts":         "127.0.0.1 localhost " + spec.Hostname + "\n::1 localhost\n",
		"/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
		"/etc/resolv.conf":   "",
	}
}
