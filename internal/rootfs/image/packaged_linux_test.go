package image

import (
	"crypto/md5"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/testenv"
)

// madeUpHost writes files below a new root. Content that starts with "->" makes a link.
func madeUpHost(t *testing.T, files map[string]string) string {
	root := t.TempDir()
	for name, content := range files {
		err := os.MkdirAll(filepath.Dir(root+name), 0o755)
		if target, isLink := strings.CutPrefix(content, "->"); err == nil && isLink {
			err = os.Symlink(target, root+name)
		} else if err == nil {
			err = os.WriteFile(root+name, []byte(content), 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func TestOnlyWhatPackagesBroughtIsShown(t *testing.T) {
	testenv.Root(t)
	digest := func(text string) string { return fmt.Sprintf("%x", md5.Sum([]byte(text))) }
	root := madeUpHost(t, map[string]string{
		"/var/lib/dpkg/status": "Conffiles:\n /etc/app/same " + digest("a") + "\n /etc/app/edited " + digest("a") + "\n /etc/app/closed " + digest("a") + "\n",
		"/var/lib/dpkg/info/app.list": "/etc/app\n/etc/app/same\n/etc/app/edited\n/etc/app/closed\n/usr/share/app/data\n/usr/share/app/secret\n" +
			"/usr/share/app/ucf\n/usr/share/app/service\n/var/lib/app\n/var/lib/service\n/var/lib/unlinked\n",
		"/var/lib/dpkg/info/app.md5sums": digest("template") + "  usr/share/app/template\n",
		"/var/lib/ucf/hashfile":          digest("u") + "  /etc/app/ucf\n" + digest("canary") + "  /etc/app/answers\n",

		"/etc/app/ucf": "u", "/usr/share/app/ucf": "->/etc/app/ucf", "/etc/app/answers": "canary",
		"/etc/app/same": "a", "/etc/app/made/copy": "template", "/etc/app/on": "->same", "/var/lib/app/data": "d",
		"/etc/app/edited": "canary", "/etc/app/closed": "a", "/etc/app/added": "canary", "/etc/app/site": "->added", "/etc/machine-id": "canary",
		"/etc/own/copy": "template", "/var/lib/service/rows": "canary", "/var/lib/unlinked/state": "canary", "/var/lib/own/key": "canary",
		"/usr/share/app/data": "->/var/lib/app/data", "/usr/share/app/secret": "->/etc/app/added",
		"/usr/share/app/service": "->/var/lib/service", "/usr/share/own": "->/var/lib/own",
	})
	if err := os.Chmod(root+"/etc/app/closed", 0o600); err != nil {
		t.Fatal(err)
	} else if err := os.Chown(root+"/var/lib/service/rows", 1, 1); err != nil {
		t.Fatal(err)
	}
	img := withSettingsAt(root, systemAt(root), t.TempDir())

	var shown []string
	for inside, source := range img.Binds {
		_ = fs.WalkDir(os.DirFS(source), ".", func(name string, entry fs.DirEntry, err error) error {
			if _, madeUp := etcFiles()[inside+"/"+name]; err == nil && !entry.IsDir() && !madeUp && inside != "/usr/share" {
				shown = append(shown, inside+"/"+name)
			}
			return err
		})
	}
	if slices.Sort(shown); !slices.Equal(shown, []string{"/etc/app/made/copy", "/etc/app/on", "/etc/app/same", "/etc/app/ucf", "/etc/localtime", "/var/lib/app/data"}) {
		t.Errorf("shown: %q", shown)
	}
	if !slices.Equal(img.Withheld, []string{"/etc/app/answers", "/etc/app/edited"}) {
		t.Errorf("withheld: %q", img.Withheld)
	}
}

func TestFedorasRootsAreShownWithoutItsKeys(t *testing.T) {
	const bundle, hashed = "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/pki/ca-trust/extracted/pem/directory-hash/a.pem"
	files := map[string]string{
		bundle: "roots", hashed: "root", "/etc/pki/tls/private/host.key": "canary",
		"/etc/pki/tls/cert.pem": "->../ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/pki/tls/certs/0a1b2c3d.0": "->" + hashed,
	}
	img := systemAt(madeUpHost(t, files))
	for name := range files {
		shown := false
		for above := name; above != "/"; above = filepath.Dir(above) {
			shown = shown || img.Binds[above] != ""
		}
		if shown == strings.HasSuffix(name, ".key") {
			t.Errorf("%s: shown is %v", name, shown)
		}
	}
}
