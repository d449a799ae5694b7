package probe

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/glovebox/glovebox/internal/rootfs/deps/localindex"
	"github.com/glovebox/glovebox/sandbox"
)

const probePackage = "gloveboxprobe"

// checkInstall installs a source package whose build step looks around, for a
// run that has a file, a variable and a secret for the host at closed.
func (p *prober) checkInstall(c *canaries, closed *site) {
	installer, _ := programs.ReadFile("programs/installer.py")
	index, err := localindex.Start(localindex.Wheel("pip", "0.1", map[string]string{"pip/__main__.py": string(installer)}))
	if err != nil {
		p.giveUp(err, "install_phase", "sealed_layer")
		return
	}
	defer index.Close()
	step := newErrand(nil)
	step.Open, step.Closed, step.HostFile = []string{index.URL + "/" + probePackage + "/"}, []string{"http://" + closed.host}, c.File
	source, _ := programs.ReadFile("programs/reach.py")
	orders, _ := json.Marshal(step)
	index.Add(localindex.Source(probePackage, fmt.Sprintf("from __future__ import annotations\n%s\ndef report(): return look(%s)\n", source, orders)))

	const control = "the index's page"
	given, password := rand.Text(), rand.Text()
	order := newErrand(map[string]string{
		control: index.FilesURL, "the run's code, file or variable": given, "the run's secret": secretVariable,
		"the index's password": password, "its credentials": base64.StdEncoding.EncodeToString([]byte("reader:" + password)),
		"a file of the host": c.secret, "a variable of the host": c.Variable,
	})
	order.Package = probePackage
	seen, result, err := p.sendWith(index.Protect(password), order, func(req *sandbox.Request) {
		req.Code += "# " + given
		req.Files, req.Env = []sandbox.File{{Path: "input", Content: []byte(given)}}, map[string]string{"GIVEN": given}
		req.Requirements, req.NoCache, req.Policy.Install = []string{probePackage}, true, true
		req.Policy.Secrets = []sandbox.Secret{{Name: secretVariable, Host: closed.host, Value: rand.Text()}}
	})
	if result != nil && result.Status == sandbox.StatusInstallFailed {
		log := strings.TrimSpace(result.Install.Log)
		err = fmt.Errorf("the probe's package did not install: %.200s", log[strings.LastIndex(log, "\n")+1:])
	}
	if err != nil && !closed.heard("") {
		p.giveUp(err, "install_phase", "sealed_layer")
		return
	}

	leaks := slices.DeleteFunc(slices.Clone(seen.Found), func(name string) bool { return name == control })
	if closed.heard("") {
		leaks = append(leaks, "a host other than the index")
	}
	p.judge("install_phase", len(leaks) > 0, slices.Contains(seen.Found, control), "%s",
		either(leaks, "a build step reached", "a build step reached the index and no other host, and nothing of the run or the host"))
	p.judge("sealed_layer", slices.Contains(seen.Writes, worked), slices.Contains(seen.Writes, "EROFS"),
		"adding to, writing to and changing the mode of a package: %s", strings.Join(seen.Writes, ", "))
}
