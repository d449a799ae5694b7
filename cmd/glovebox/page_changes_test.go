//go:build linux

package main

import (
	"os"
	"path/filepath"

	"github.com/glovebox/glovebox/internal/server/api/apitest"
)

func changesAreChosen(v visit) {
	p := v.project()
	v.must(os.WriteFile(filepath.Join(p.dir, "mine"), []byte("old\n"), 0o644))
	v.must(os.WriteFile(filepath.Join(p.dir, "long"), []byte("1\n2\n3\n4\n5\n6\n7\n8\n9\n"), 0o644))
	cmd := v.command("exec", "--dir", p.dir, "--", "sh", "-c", `mkdir -p src/app; echo '<b>new</b>' | tee a b mine .envrc src/app/x src/app/y >/dev/null; sed -i s/8/eight/ long; echo; read _`)
	keyboard, err := cmd.StdinPipe()
	v.must(err)
	screen, err := cmd.StdoutPipe()
	v.must(err)
	v.must(cmd.Start())
	_, err = screen.Read(make([]byte, 1))
	v.must(err)
	v.must(os.WriteFile(filepath.Join(p.dir, "mine"), []byte("edited\n"), 0o644)) // while the sandbox runs
	_, err = keyboard.Write([]byte("\n"))
	v.must(err)
	v.must(cmd.Wait())

	v.signIn("finance")
	v.press(p.dir)
	v.sees("5 changed files", "src/app/ 2 files", "<b>new</b>")
	v.until(showing(".card", "Conflicts") + `?.innerText.includes("mine") && /\.envrc.*would obey it/s.test(` + showing(".card", "Dangerous files") + `.innerText)`)
	v.until(showing(".removed", "8") + `?.firstChild.textContent === "8" && ` + showing(".added", "eight") + `.children[1].textContent === "8"`)
	v.inert()
	v.inReach("Apply 5 changes")
	v.accessible()
	for _, name := range []string{"a", "b", "long", "src/app/"} {
		v.tick("Apply " + name)
	}
	v.sees("Nothing is ticked")
	v.until(`!` + showing("button", "Apply"))
	v.tick("Apply a")
	v.tick("Apply .envrc")
	v.sees("With 1 dangerous file")
	v.press("Apply 2 changes")
	v.sees("Approved with edits by finance", "2 changes applied; 1 conflict left alone", "conflict: mine", "left out")
	v.until(`!document.querySelector("main :is(.badge, .notice).good")`)
	v.accessible()
	p.holds(".envrc=<b>new</b> a=<b>new</b> long=1\n2\n3\n4\n5\n6\n7\n8\n9 mine=edited")
}

// The files hold more lines than an approval has room for, so the last ones' come when they are opened.
func manyChangesStayUsable(v visit) {
	p := v.project()
	id := findID("apr", v.run("exec", "--dir", p.dir, "--max-files", "6000", "--", "python3", "-c", `import os
for n in range(5000):
    os.makedirs(f"pkg/m{n // 250:02}", exist_ok=True)
    open(f"pkg/m{n // 250:02}/f{n:04}.py", "w").write(f"value = {n}\n" + "# padding\n" * 50)`))
	v.signIn("finance")
	v.open(v.srv.URL + "/approvals/" + id)
	v.sees("5,000 changed files")
	v.press("pkg/")
	v.press("m19/")
	v.press("of 250 files are not shown")
	v.press("f4999.py")
	v.sees("value = 4999")
	v.tick("Apply pkg/")
	v.until(`(e => (e.value = "F123", e.dispatchEvent(new Event("input"))))(document.querySelector("[type=search]"))`)
	v.tick("Apply pkg/m04/")
	v.accessible()
	if n := evaluate[int](v.tab, `document.querySelectorAll("*").length`); n > 1000 {
		v.t.Errorf("the page has %d elements", n)
	}
	v.press("Apply 10 changes")
	apitest.Until(v.t, "the outcome", func() bool { return v.approval(id).Outcome != nil })
	if applied, _ := filepath.Glob(filepath.Join(p.dir, "pkg/*/*")); len(applied) != 10 || filepath.Base(applied[0]) != "f1230.py" {
		v.t.Errorf("the project has %q", applied)
	}
}
