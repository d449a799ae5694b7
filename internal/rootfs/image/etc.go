package image

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/glovebox/glovebox/internal/rootfs/untar"
	"github.com/glovebox/glovebox/internal/spec"
)

// etcFiles returns the files that tell a sandbox who and where it is, by their
// paths inside. No resolver is named: the proxy resolves names. A lookup that a
// client makes itself fails on loopback, where the init can count it.
func etcFiles() map[string]string {
	return map[string]string{
		"/etc/passwd":        passwdFile(spec.User),
		"/etc/group":         groupFile(spec.User),
		"/etc/hostname":      spec.Hostname + "\n",
		"/etc/hosts":         "127.0.0.1 localhost " + spec.Hostname + "\n::1 localhost\n",
		"/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
		"/etc/resolv.conf":   "",
	}
}

func passwdFile(user string) string {
	return fmt.Sprintf("root:x:0:0::/root:/bin/false\n%s:x:%d:%[2]d::%s:/bin/sh\nnobody:x:65534:65534::/nonexistent:/bin/false\n",
		user, spec.UID, spec.HomeOf(user))
}

func groupFile(user string) string {
	return fmt.Sprintf("root:x:0:\n%s:x:%d:\nnogroup:x:65534:\n", user, spec.UID)
}

// WithUser returns an image whose user has another name, and that has room for that user's home. An
// image's /etc is shared, so the two files that differ are kept in Glovebox's home and mounted over it.
func WithUser(img spec.Image, user, home string) (spec.Image, error) {
	img, err := MakeRoom(img, spec.HomeOf(user))
	if err != nil {
		return img, err
	}
	folder, err := filepath.Abs(filepath.Join(home, "users", user))
	if err != nil {
		return img, err
	}
	files := map[string]string{"passwd": passwdFile(user), "group": groupFile(user)}
	for name := range files {
		delete(img.Files, "/etc/"+name)
		img.Binds["/etc/"+name] = filepath.Join(folder, name)
	}
	if _, err := os.Stat(folder); err == nil {
		return img, nil
	}
	return img, untar.MakeWhole(folder, func(part string) (err error) {
		for name, content := range files {
			name = filepath.Join(part, name)
			err = errors.Join(err, os.WriteFile(name, []byte(content), 0o644), os.Chmod(name, 0o644))
		}
		return err
	})
}
