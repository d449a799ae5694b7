package sandbox

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/glovebox/glovebox/internal/network/egress"
	"github.com/glovebox/glovebox/internal/spec"
)

// explain warns where one of our walls may be why a program failed, and says what to change.
// It looks nothing up on the host, or code could ask it which files there are.
func (t *task) explain(r *Result, req *Request) {
	// A terminal has one stream, and code that catches an error often prints it.
	printed := tail(r.Stdout) + "\n" + tail(r.Stderr)
	if r.Error != nil {
		printed += "\n" + r.Error.Message
	}
	warnings := slices.Concat(t.explainNetwork(r, req, printed), t.explainFiles(r, printed), []string{
		explainShell(r, req), explainLeakChecker(req), explainGlyph(t.reports.MissingGlyph), explainDenial(r, printed), t.explainProject(r, printed),
	})
	r.Warnings = append(r.Warnings, slices.DeleteFunc(warnings, func(warning string) bool { return warning == "" })...)
}

// WarningAnyHost is about the policy and not the code, so every result under such a policy has it.
const WarningAnyHost = `the rule "*" allows any public host, so the code can send its inputs anywhere; name the hosts that it needs`

const warningEmulated = "this machine was emulated, which is for trying and testing: QEMU's emulator is no security boundary"

const lendAdvice = "--mount FOLDER, or mounts in the profile, lends it a toolchain of the host's"

func tail(text string) string { return text[max(0, len(text)-16<<10):] }

func containsAny(text string, phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}

func (t *task) explainNetwork(r *Result, req *Request, printed string) (warnings []string) {
	if access, err := egress.NewAccess(req.Policy); err == nil && access.AllowsAnyHost() {
		warnings = append(warnings, WarningAnyHost)
	}
	// Code that ends well may only have printed a log. Its words count where the kernel gives no count of refusals.
	namesLoopback := ownLoopback(req.Policy) != allLoopback
	doubtful := r.Status == StatusError || ownKernel(req.Policy) && namesLoopback
	failed := doubtful && len(r.Network)+len(r.Requests) == 0 && containsAny(printed, "fetch failed", "name resolution", "Name or service not known",
		"Network is unreachable", "Could not resolve host", "Connection refused", "ENETUNREACH", "EAI_AGAIN", "ENOTFOUND", "ECONNREFUSED")
	// Unless a rule names a port of the host's loopback, a refusal there is only a server of the sandbox's that is not up.
	refused := t.exit.Refused && len(r.Network)+len(r.Requests) == 0 && namesLoopback
	switch {
	case !req.Policy.HasNetwork() && failed:
		return append(warnings, "this run has no network; --allow HOST[:PORT], or allow in its profile, lets it reach a host")
	case req.Policy.HasNetwork() && (failed || t.exit.NoRoute || refused):
		hint := "the sandbox's only way out is the proxy in HTTP_PROXY and HTTPS_PROXY, and this client did not use it"
		if req.program() == "node" {
			hint += "; Node does from versions 22.21 and 24.5"
		}
		return append(warnings, hint)
	}
	return warnings
}

var (
	missingCommand = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`in _execute_child\n(.*\n)+FileNotFoundError|\bspawn(Sync)? \S+ ENOENT`)
	})
	missingPath = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?m)(No such file|ENOENT).*['" ]/(etc|var|opt|srv|usr/local)/|(^|['" ])/(etc|var|opt|srv|usr/local)/.*No such file`)
	})
)

func (t *task) explainFiles(r *Result, printed string) []string {
	img := t.sandbox.launch.box.Image
	if r.Status != StatusError || strings.TrimSpace(printed) == "" {
		return nil
	}
	for _, name := range img.Withheld {
		if base := path.Base(name); strings.Contains(printed, name) || strings.Contains(base, ".") && strings.Contains(printed, base) {
			return []string{fmt.Sprintf("%s is hidden, since it is not as its package made it and may hold the host's own settings; --mount %[1]s shows it", name)}
		}
	}
	switch {
	case t.exit.Failed == 0 && (r.ExitCode == 127 && strings.Contains(printed, "not found") || r.Error != nil && missingCommand().MatchString(printed)):
		return []string{"the sandbox has only its image's programs; " + lendAdvice}
	case img.Name == spec.SystemImage && containsAny(printed, "No such file", "ENOENT") && missingPath().MatchString(printed):
		return []string{"the sandbox sees only what the host's packages installed; --mount PATH, or mounts in the profile, shows it more"}
	}
	return nil
}

// explainDenial covers the walls that no setting moves, but for which there is another way.
func explainDenial(r *Result, printed string) string {
	switch {
	case r.Status != StatusError:
		return ""
	case containsAny(printed, "Read-only file system", "EROFS"):
		return "only /workspace, /tmp and the home can be written to"
	case containsAny(printed, "No usable sandbox", "Failed to move to new namespace", "sandbox helper binary"):
		return "a browser cannot make a sandbox of its own inside this one; give it --no-sandbox"
	case containsAny(printed, "ptrace", "PTRACE_") && strings.Contains(printed, "not permitted"):
		return "the native and microvm engines deny ptrace, which debuggers and strace need; the gvisor and docker engines have it"
	}
	return ""
}

// explainShell knows what dash and BusyBox say of bash's syntax.
func explainShell(r *Result, req *Request) string {
	if req.Language == Shell && req.program() == Shell && containsAny(r.Stderr, "[[: not found", "source: not found", "declare: not found",
		"function: not found", "shopt: not found", "let: not found", "mapfile: not found", "pushd: not found", "Bad substitution", "bad substitution",
		`"(" unexpected`, `unexpected "("`, "redirection unexpected", "unexpected operator", "Bad for loop variable", "Illegal option") {
		return "sh does not know bash's syntax; use the language bash"
	}
	return ""
}

func explainLeakChecker(req *Request) string {
	if req.Env[leakOptions] == "" && containsAny(req.Code+strings.Join(req.Argv, " "), "-fsanitize=address", "-fsanitize=leak") {
		return "the sanitizer does not look for leaks here, since that needs ptrace; its other checks are on"
	}
	return ""
}

func explainGlyph(missing rune) string {
	if missing == 0 {
		return ""
	}
	font := "fonts-noto-core"
	if unicode.In(missing, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul) {
		font = "fonts-noto-cjk"
	}
	return fmt.Sprintf("no font of the image has %#U, so a figure shows a box for it; add one, such as Debian's %s", missing, font)
}
