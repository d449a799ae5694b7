//go:build linux

package main

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/chromedp/cdproto/dom"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/glovebox/glovebox/internal/testenv"
)

// chromium is a tab, driven by the DevTools protocol.
type chromium struct{ ctx context.Context }

// newChromium starts the headless shell, which draws pages as the whole browser does, for a quarter less of the processor's time.
func newChromium(t *testing.T) driver { return startChromium(t, "chromium-headless-shell") }

func startChromium(t *testing.T, program string) driver {
	// chromedp adds --no-sandbox for root alone.
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(testenv.Program(t, program)),
		chromedp.DisableGPU, chromedp.IgnoreCertErrors, chromedp.WindowSize(1280, 900), chromedp.WSURLReadTimeout(browserPatience),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true), chromedp.Flag("no-proxy-server", true),
		// These start processes that no test uses: spare ones, ones for pages that were left, and ones for the browser's own controls.
		chromedp.Flag("disable-features", "Translate,SpareRendererForSitePerProcess,BackForwardCache,WebUIOmniboxPopup,WebUIOmniboxAimPopup,InitialWebUI"),
		chromedp.Env("LC_ALL=C.UTF-8"), // in the C locale, Chromium cannot attach a file with an accent in its name
		chromedp.Flag("host-resolver-rules", "MAP localhost 127.0.0.1, MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.*"))
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, stopTab := chromedp.NewContext(ctx)
	t.Cleanup(func() { stopTab(); stopBrowser() })
	if err := chromedp.Do(ctx); err != nil {
		t.Fatal(err)
	}
	return chromium{ctx}
}

func (c chromium) do(step chromedp.Action[chromedp.Void]) error {
	ctx, cancel := context.WithTimeout(c.ctx, browserPatience)
	defer cancel()
	return chromedp.Do(ctx, step)
}

func (c chromium) evaluate(expression string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(c.ctx, browserPatience)
	defer cancel()
	value, err := chromedp.Run(ctx, chromedp.Evaluate[any](expression, chromedp.EvalAwaitPromise))
	text, _ := json.Marshal(value)
	return text, err
}

func (c chromium) navigate(address string) error { return c.do(chromedp.Navigate(address)) }
func (c chromium) click(x, y float64) error      { return c.do(chromedp.MouseClickXY(x, y)) }
func (c chromium) keys(text string) error        { return c.do(chromedp.KeyEvent(text)) }

func (c chromium) resize(width, height int64) error {
	if width < 500 {
		return c.do(chromedp.EmulateViewport(width, height, chromedp.EmulateMobile))
	}
	return c.do(chromedp.EmulateViewport(width, height))
}

// attach does not use chromedp's own query, whose copy of the document can lag behind a new page.
func (c chromium) attach(input, path string) error {
	found, err := chromedp.Call(c.ctx, runtime.Evaluate, runtime.EvaluateParams{Expression: input})
	if err == nil {
		_, err = chromedp.Call(c.ctx, dom.SetFileInputFiles, dom.SetFileInputFilesParams{Files: []string{path}, ObjectID: found.Result.ObjectID})
	}
	return err
}

func (c chromium) dropCookies() error {
	_, err := chromedp.Call(c.ctx, network.ClearBrowserCookies, struct{}{})
	return err
}
