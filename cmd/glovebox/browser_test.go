//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"github.com/glovebox/glovebox/internal/server/api/apitest"
	"github.com/glovebox/glovebox/internal/testenv"
)

// driver is what differs between browsers.
type driver interface {
	// evaluate returns the value of a script, awaited, as JSON.
	evaluate(script string) ([]byte, error)
	navigate(address string) error
	click(x, y float64) error
	keys(text string) error
	resize(width, height int64) error
	// attach gives a file to the element that an expression names.
	attach(input, path string) error
	dropCookies() error
}

// tab is a browser, driven as a person would.
type tab struct {
	*site
	driver driver
}

const browserPatience = 90 * time.Second

// devTools is for what only Chromium is asked to do.
func (b *tab) devTools() context.Context { return b.driver.(chromium).ctx }

// withJSON fills the %s of a JavaScript expression with values.
func withJSON(format string, values ...any) string {
	for i, value := range values {
		values[i], _ = json.Marshal(value)
	}
	return fmt.Sprintf(format, values...)
}

func evaluate[T any](b *tab, expression string) T {
	b.t.Helper()
	text, err := b.driver.evaluate(expression)
	b.must(err)
	var value T
	b.must(json.Unmarshal(text, &value))
	return value
}

func (b *tab) text() string { return evaluate[string](b, `document.body.innerText.slice(0, 4000)`) }

func (b *tab) until(expression string) {
	b.t.Helper()
	for deadline := time.Now().Add(browserPatience); !evaluate[bool](b, "Boolean("+expression+")"); time.Sleep(30 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("never true: %s\nthe page says:\n%s", expression, b.text())
		}
	}
}

func (b *tab) navigate(address string) { b.must(b.driver.navigate(address)) }

// open loads an address afresh, even if only its fragment is new.
func (b *tab) open(address string) {
	b.t.Helper()
	// The way through a blank page costs the browser two new processes.
	if document, _, found := strings.Cut(address, "#"); found && evaluate[string](b, `location.href.split("#")[0]`) == document {
		b.navigate("about:blank")
	}
	b.navigate(address)
	b.until(`document.querySelector("main:not([aria-busy]) h1")`)
}

// sees waits until the page shows each text.
func (b *tab) sees(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.until(withJSON(`document.body.innerText.includes(%s)`, text))
	}
}

// showing is an expression for the first visible element of a selector that has a text.
func showing(selector, text string) string {
	return withJSON(`[...document.querySelectorAll(%s)].find(e => e.checkVisibility() && !e.disabled && e.textContent.includes(%s))`, selector, text)
}

// aim returns the middle of the element in window.aimed, and sets window.hit if a click reaches it.
const aim = `(() => {
	window.hit = false;
	window.judge = (event) => (hit = aimed.contains(event.target)) || (event.preventDefault(), event.stopImmediatePropagation());
	addEventListener("click", judge, true);
	aimed.scrollIntoView({block: "center", inline: "center"});
	const [r = new DOMRect()] = aimed.getClientRects();
	return [r.x + r.width / 2, r.y + r.height / 2];
})()`

// press clicks with the mouse, so it misses a control that is covered or out of reach. A live
// page can move between the aim and the click, so a miss is swallowed, and it aims again.
func (b *tab) press(label string) {
	b.t.Helper()
	b.click(label, showing("main a, main button, main summary, .account button", label))
}

func (b *tab) click(label, control string) {
	b.t.Helper()
	for range 10 {
		b.until(`window.aimed = !document.querySelector("main[aria-busy]") && ` + control)
		at := evaluate[[]float64](b, aim)
		b.must(b.driver.click(at[0], at[1]))
		if evaluate[bool](b, `removeEventListener("click", judge, true), hit`) {
			return
		}
	}
	b.t.Fatalf("%q is out of the mouse's reach; the page says:\n%s", label, b.text())
}

func (b *tab) enter(label, value string) {
	b.t.Helper()
	control := showing("label > span", label) + "?.nextSibling"
	b.until(`(e => e && (e.value = ` + withJSON("%s", value) + `, ["input", "change"].map(name => e.dispatchEvent(new Event(name, {bubbles: true})))))(` + control + `)`)
}

func (b *tab) attach(path string) {
	b.t.Helper()
	const input = `document.querySelector("input[type=file]")`
	b.until(input)
	b.must(b.driver.attach(input, path))
}

func (b *tab) keys(text string) { b.must(b.driver.keys(text)) }

func (b *tab) phone()   { b.must(b.driver.resize(390, 844)) }
func (b *tab) desktop() { b.must(b.driver.resize(1280, 900)) }

// tick clicks the tick box with this label.
func (b *tab) tick(label string) {
	b.t.Helper()
	b.click(label, withJSON(`document.querySelector(%s)`, `[aria-label="`+label+`"]`))
}

func (b *tab) reload() { b.open(evaluate[string](b, `location.href`)) }

// lacks fails if the page shows a text now.
func (b *tab) lacks(text string) {
	b.t.Helper()
	if evaluate[bool](b, withJSON(`document.body.innerText.includes(%s)`, text)) {
		b.t.Errorf("the page shows %q:\n%s", text, b.text())
	}
}

// inReach waits until a button is on the screen, with no scrolling.
func (b *tab) inReach(label string) {
	b.t.Helper()
	b.until(`(r => r && r.top >= 0 && r.bottom <= innerHeight)(` + showing("button", label) + `?.getBoundingClientRect())`)
}

// download presses a control, and returns what the browser then saves.
func (b *tab) download(label string) string {
	b.t.Helper()
	folder := b.t.TempDir()
	_, err := chromedp.Call(b.devTools(), browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: folder})
	b.must(err)
	b.press(label)
	var content []byte
	apitest.Until(b.t, "the download", func() bool { // it gets its name when it is whole, but an empty file may hold the place
		if saved, _ := filepath.Glob(filepath.Join(folder, "[^.]*")); len(saved) == 1 && filepath.Ext(saved[0]) != ".crdownload" {
			content, _ = os.ReadFile(saved[0])
		}
		return len(content) > 0
	})
	return string(content)
}

var screenshotCount atomic.Int32

// screenshots saves the page at both widths and in both schemes, if GLOVEBOX_TEST_SCREENSHOTS names a folder.
func (b *tab) screenshots() {
	folder := os.Getenv("GLOVEBOX_TEST_SCREENSHOTS")
	if folder == "" {
		return
	}
	sizes, number := []func(){b.phone, b.desktop}, screenshotCount.Add(1)
	if evaluate[bool](b, `innerWidth < 500`) {
		slices.Reverse(sizes)
	}
	for _, resize := range sizes {
		resize()
		for _, scheme := range []string{"light", "dark"} {
			b.scheme(scheme)
			width := evaluate[int](b, `new Promise(done => requestAnimationFrame(() => requestAnimationFrame(() => done(innerWidth))))`)
			b.until(`document.getAnimations().length === 0`)
			picture, err := chromedp.Call(b.devTools(), page.CaptureScreenshot, page.CaptureScreenshotParams{})
			b.must(err)
			b.must(os.WriteFile(filepath.Join(folder, fmt.Sprintf("%.30s-%03d-%d-%s.png", filepath.Base(b.t.Name()), number, width, scheme)), picture.Data, 0o644))
		}
	}
}

func (b *tab) scheme(name string) {
	_, err := chromedp.Call(b.devTools(), emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: name}, {Name: "prefers-reduced-motion", Value: "reduce"}},
	})
	b.must(err)
}

// accessible fails on a serious finding of axe-core in either colour scheme, and on a page wider than its window.
func (b *tab) accessible() {
	b.t.Helper()
	if evaluate[bool](b, `document.documentElement.scrollWidth > visualViewport.width * visualViewport.scale + 1`) {
		b.t.Errorf("%s is wider than the window", evaluate[string](b, `location.pathname`))
	}
	if !strings.HasPrefix(b.t.Name(), "TestPage/") {
		return // the rest is slow, and depends on neither the browser nor the database
	}
	if !evaluate[bool](b, `"axe" in window`) {
		modules := testenv.Setting(b.t, "GLOVEBOX_TEST_NODE_MODULES", "the node_modules folder of `npm ci` in .ci/node")
		axe, err := os.ReadFile(filepath.Join(modules, "axe-core", "axe.min.js"))
		b.must(err)
		evaluate[any](b, string(axe)+";0")
	}
	b.screenshots()
	// Only colours differ in the dark.
	for scheme, options := range map[string]string{"light": `{}`, "dark": `{runOnly: ["color-contrast", "link-in-text-block"]}`} {
		b.scheme(scheme)
		b.until(`document.getAnimations().length === 0`)
		for _, finding := range evaluate[[]string](b, `axe.run({preload: false, resultTypes: ["violations"], ...`+options+`}).then(r => r.violations
			.filter(v => v.impact === "serious" || v.impact === "critical").map(v => location.pathname + " " + v.id + ": " + v.nodes[0].html + " " + v.nodes[0].failureSummary))`) {
			b.t.Errorf("%s: %s", scheme, finding)
		}
	}
}
