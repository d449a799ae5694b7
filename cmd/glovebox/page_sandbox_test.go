//go:build linux

package main

import (
	"strings"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
)

func sandboxIsManaged(v visit) {
	owner := apitest.Client{T: v.t, URL: v.srv.URL, Token: v.run("token", "create", "agent", "--role", "run")}
	id := apitest.JSON[store.Sandbox](owner, 201, "POST /v1/sandboxes", `{"persistent": true, "profile": "api", "metadata": {"task": "fix-login"}}`).ID
	path := "/v1/sandboxes/" + id
	state := func(want string) {
		v.t.Helper()
		if b := apitest.JSON[store.Sandbox](owner, 200, "GET "+path, ""); b.Status+" "+b.State != want {
			v.t.Errorf("the sandbox is %s and %s, want %s", b.Status, b.State, want)
		}
	}
	v.signIn("finance")
	v.open(v.srv.URL + "/sandboxes/" + id)
	v.sees("Only agent, the token that created it")
	v.lacks("Delete")

	v.signIn("agent")
	v.open(v.srv.URL + "/sandboxes")
	v.sees("task=fix-login", "Quota of agent")
	v.accessible()
	v.press(id[len(id)-6:])
	v.sees("This folder is empty", "Nothing is listening", "Files on disk", "Storage") // its proxy's port is not the code's
	owner.Call(200, "POST "+path+"/commands", `{"command": "mkdir site; echo '<h1>A page of its own</h1>' > site/index.html"}`)
	command := apitest.JSON[store.Run](owner, 202, "POST "+path+"/commands", `{"command": "python3 -u -m http.server 8000 -d site", "background": true}`).ID
	v.sees("Serving HTTP on") // while it runs
	v.click("Refresh", showing(".card", "Ports")+`.querySelector("button")`)
	v.press("Preview 8000")
	v.click("site/", showing(".folder", "site/"))
	v.click("index.html", showing("summary", "index.html"))
	v.until(showing(".code", "<h1>A page of its own</h1>"))
	v.sees("Open port 8000")
	v.accessible()
	here := evaluate[string](v.tab, `location.href`)
	v.navigate(evaluate[string](v.tab, showing("a", "Open port 8000")+".href"))
	apitest.Until(v.t, "the preview", func() bool {
		text, _ := owner.Call(200, "GET "+path+"/commands/"+command+"/output", "")
		return strings.Contains(text, "GET / HTTP")
	})
	v.open(here)
	v.sees(`"GET / HTTP/1.1" 200`)
	v.press("Stop it")
	v.sees("It ended with exit code")

	v.press("Pause")
	v.sees("Resume it to see its files")
	state("open paused")
	v.press("Snapshot")
	v.sees("as snap_")
	v.press("Resume")
	v.until(showing(".folder", "site/"))
	state("open running")
	v.press("Delete")
	v.press("Yes, delete it")
	v.sees("It ended: ")
	state("ended stopped")
	v.open(v.srv.URL + "/sandboxes")
	v.sees("No sandbox is open", "Snapshots")
	v.accessible()
	v.press("Delete")
	v.press("Yes, delete it")
	v.until(`!document.body.innerText.includes("snap_")`)
}
