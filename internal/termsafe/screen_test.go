package termsafe

import (
	"errors"
	"io"
	"math/rand/v2"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"unicode/utf8"
)

// spelled turns the tests' notation into bytes: "^" is ESC.
var spelled = strings.NewReplacer("^", "\x1b").Replace

type filtered struct{ Drawn, Undone, Answered string }

func filter(t *testing.T, writes ...string) filtered {
	t.Helper()
	var terminal, answers strings.Builder
	s := NewScreen(&terminal)
	s.Answer = &answers
	s.Size = func() (uint16, uint16) { return 30, 100 }
	for _, w := range writes {
		if n, err := s.Write([]byte(w)); n != len(w) || err != nil {
			t.Fatalf("Write(%q) = %d, %v", w, n, err)
		}
	}
	drawn := terminal.String()
	if err := errors.Join(s.Close(), s.Close()); err != nil {
		t.Fatal(err)
	}
	return filtered{drawn, terminal.String()[len(drawn):], answers.String()}
}

func expect(t *testing.T, in string, want filtered) {
	t.Helper()
	want = filtered{spelled(want.Drawn), spelled(want.Undone), spelled(want.Answered)}
	if got := filter(t, spelled(in)); got != want {
		t.Errorf("%q\n got %q\nwant %q", in, got, want)
	}
}

var unchanged = []string{
	"plain € 👩‍🔬 Û\a\b\t\r\n",
	"^[H^[3;4H^[2A^[B^[10C^[D^[5G^[7d^[Z^D^E^M",
	"^[J^[2J^[1K^[3X^[2@^[P^[L^[4M^[2S^[T-^[79b",
	"^[1;4:3;31m^[38;5;0;48;2;1;2;3m^[58:2:0:1:2:3m^[m",
	"^7^8^[s^[u^(0lqk^(B^)0\x0elqk\x0f^)B",
	"^[?1049h^[?1h^=^[?25l^[2;9r^[5 q^[0 q^[r^[?25h^[?1l^>^[?1049l",
	"^[?69h^[2;40s^[?69l",
}

func TestScreenLetsAProgramDraw(t *testing.T) {
	for _, in := range unchanged {
		expect(t, in, filtered{Drawn: in})
	}
}

var dropped = []string{
	// The clipboard, titles, links and the palette, with each introducer and terminator.
	"^]52;c;aGk=\a", "^]52;c;?^\\", "\x9d52;c;aGk=\x9c", "\u009d52;c;aGk=\u009c", "^]0;tïtle\r\n\a",
	"^]8;;file:///^\\", "^]4;1;rgb:00/00/00\a", "^]11;?\x18",
	// The other strings, which a bell does not end.
	"^P$qm^\\", "^P+q544e\aq^\\", "^Ptmux;^^]52;c;aGk=\a^\\", "^_Ga=q^\\", "\x9epm\x9c", "^Xsos^\\",
	// Queries.
	"\x05", "^[>c", "^[=c", "^[?6n", "^[?996n", "^[?2004$p", "^[>q", "^[21t", "^[18t", "^[?u", "^[x", "^[?4m", "^[1;1;1;1;1;1*y", "^[?1;1;0S",
	// Printing, resizing, the scrollback and the keyboard.
	"^[5i", "^[i", "^[8;1;1t", "^[?3h", "^[3J", "^[>1u", "^[=1u", "^[>4;2m", "^[2h", "^[12l", "^[20h",
	// Modes that could not be put back, or that make the terminal send more.
	"^[?5h", "^[?6h", "^[?12h", "^[?2l", "^[?1034h", "^[?2031h", "^[?2048h", "^[?1001h", "^[1;1;1;1;1T",
	"^H", "^[3g", "^l", "^%@", "^ G", "^#8", "^(A", "^[11m", "^[?1000s", "^[?1000r", "^[2;40s", "^[7 q",
	// Modes that the program did not turn on.
	"^[?1049l", "^[?2004l", "^>", "^[0 q",
	// Bad sequences.
	"^[1?h", "^[??1h", "^[ 1q", "^[1:2H", "^[1   q", "^((((0", "^[38;5m", "^[38;5;256m", "^[38;7;1m", "^[38;5:1m",
	"^[" + strings.Repeat("1;", 40) + "m", "^[31\x18", "^[31\x1a", "\x00\x7f",
}

func TestScreenDropsAllElse(t *testing.T) {
	for _, in := range dropped {
		expect(t, "a"+in+"b", filtered{Drawn: "ab"})
	}
}

func TestScreenRebuildsWhatItPasses(t *testing.T) {
	for in, want := range map[string]string{
		"\x9b2J\u009b2J\x85":         "^[2J^[2J^E",
		"^[0002;\x7f03H":             "^[2;3H",
		"^[1\n2A":                    "\n^[12A",
		"^[6^[2J":                    "^[2J",
		"^]52;c;^[2J":                "^[2J",
		"^[6\x18n":                   "n",
		"^[6én":                      "én",
		"^^[5i[6n":                   "[6n",
		"\xc2^[5i\xa9":               "\ufffd\ufffd",
		"\xc0\xaf \xff \xe2\xa0 ":    "\ufffd\ufffd \ufffd \ufffd\ufffd ",
		"^[99999999999999999999999S": "^[9999S",
		"x^[99999b^[5b\n^[5b":        "x^[1000b\n",
		"^[1;11;31m^[1;0m":           "^[1;31m^[m",
		"^[?3;25l^[?12;25h":          "^[?25l^[?25h",
		"cut short^[":                "cut short",
		"cut short\xe2\x82":          "cut short",
	} {
		expect(t, in, filtered{Drawn: want})
	}
}

func TestScreenPutsBackWhatWasChanged(t *testing.T) {
	for in, undone := range map[string]string{
		"^[31m":                      "^[m",
		"^[38;5;0m":                  "^[m",
		"^(0^)0\x0e":                 "^(B^)B\x0f",
		"^[2;5r":                     "^7^[r^8",
		"^[?7l^[4h^[?25l":            "^[?25h^[4l^[?7h",
		"^[?1h^=^[?2004h^[3 q":       "^[?2004l^[?1l^>^[0 q",
		"^[?1003h^[?1006h^[?1004h":   "^[?1003l^[?1006l^[?1004l",
		"^[?47h^[?69h":               "^[?47l^[?69l",
		"^[?1049h^[1m^[2;5r":         "^[?1049l^[m^7^[r^8",
		"^[?1000h^[?1002h^[?1002l":   "^[?1000l",
		"^[8m^(0^7^[m^(B^8":          "^(B^[m^7",
		"^[8m^[s^[m^[u":              "^[m^7",
		"^[8m^7^[m":                  "^7",
		"^[8m^[?1049h^[m":            "^[?1049l^[m^7",
		"^[?7l^[?1049h^[?7h^[?1049l": "^[?7h^7",
	} {
		expect(t, in, filtered{Drawn: in, Undone: undone})
	}
	expect(t, "^[?25l^]0;never ended", filtered{Drawn: "^[?25l", Undone: "^[?25h"})
}

func TestScreenResetsOnlyTheProgramsChanges(t *testing.T) {
	const changes = "^[?1049h^[?25l^[1m"
	expect(t, "^c^[!p", filtered{Drawn: "^[H^[2J"})
	expect(t, changes+"^c", filtered{Drawn: changes + "^[?1049l^[?25h^[m^[H^[2J"})
	expect(t, changes+"^[!p", filtered{Drawn: changes + "^[?25h^[m", Undone: "^[?1049l"})
}

func TestScreenAnswersInPlaceOfTheTerminal(t *testing.T) {
	expect(t, "^[c^[0c^Z", filtered{Answered: "^[?1;2c^[?1;2c^[?1;2c"})
	expect(t, "^[5n^[6n", filtered{Answered: "^[0n^[30;1R"})
	expect(t, "^[999;999H^[6n", filtered{Drawn: "^[999;999H", Answered: "^[30;100R"})
	expect(t, "^[H^[6nx^[6n", filtered{Drawn: "^[Hx", Answered: "^[1;1R^[30;1R"})
}

// failsOnce takes only the first two bytes of its second write.
type failsOnce struct {
	got    []byte
	writes int
}

func (w *failsOnce) Write(p []byte) (int, error) {
	if w.writes++; w.writes == 2 {
		w.got = append(w.got, p[:2]...)
		return 2, io.ErrShortWrite
	}
	w.got = append(w.got, p...)
	return len(p), nil
}

func TestScreenLetsNobodyFinishAHalfWrittenSequence(t *testing.T) {
	var terminal failsOnce
	s := NewScreen(&terminal)
	for i, in := range []string{"^[?25l", "^[?25h", "6n"} {
		if _, err := s.Write([]byte(spelled(in))); (err != nil) != (i > 0) {
			t.Errorf("Write(%q): %v", in, err)
		}
	}
	if err := s.Close(); err != nil {
		t.Fatal(err)
	}
	if want := spelled("^[?25l^[\x18^[?25h"); string(terminal.got) != want {
		t.Errorf("got %q, want %q", terminal.got, want)
	}
}

func TestScreenKeepsNothingOfAnEndlessSequence(t *testing.T) {
	for start, filler := range map[string]string{"^]": "a", "^P": "é", "^[": "1;", "^[?": "9", "^[1": " ", "^": "("} {
		s, chunk := NewScreen(io.Discard), []byte(strings.Repeat(filler, 1<<20))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, _ = s.Write([]byte(spelled(start)))
		_, _ = s.Write(chunk)
		runtime.ReadMemStats(&after)
		if grown := after.TotalAlloc - before.TotalAlloc; grown > 64<<10 {
			t.Errorf("%q and a flood of %q took %d bytes", start, filler, grown)
		}
	}
}

// allowed states all that may reach the terminal, apart from the filter's own tables.
var allowed = regexp.MustCompile(`^(?:[^\x00-\x06\x10-\x1f\x7f-\x9f]|\x1b(?:[78DEM=>]|[()][0B]|\[(?:` +
	`\d{0,4}[@A-GILMPSTXZ\x60ade]|(?:\d{1,4}(?:;\d{1,4})?)?[Hfrs]|u|[012]?[JK]|(?:\d{1,3}|1000)b|[\d;:]*m|[0-6] q|` +
	`(?:4|\?(?:1|7|25|47|69|100[02346]|104[79]|2004))[hl])))*$`)

func checkProperties(t *testing.T, in string, random *rand.Rand) {
	t.Helper()
	whole := filter(t, in)
	out := whole.Drawn + whole.Undone
	if !utf8.ValidString(out) || !allowed.MatchString(out) {
		t.Fatalf("%q gave %q, which is not allowed", in, out)
	}
	if again := filter(t, out); again.Drawn != out || again.Answered != "" {
		t.Fatalf("%q gave %q, and that gave %q", in, out, again)
	}
	var pieces []string
	for rest := in; rest != ""; {
		n := 1 + random.IntN(min(len(rest), 4))
		pieces, rest = append(pieces, rest[:n]), rest[n:]
	}
	if split := filter(t, pieces...); split != whole {
		t.Fatalf("%q gave %q, but %q in one write", pieces, split, whole)
	}
}

func TestScreenGivesTheSameOutputForAnySplit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	samples := [][]string{unchanged, dropped, {"^c", "^[!p", "^7", "^8", "^[6n", "^[c", "^[", "\xe2\x82"}}
	for range 3000 {
		var in string
		for range 8 {
			kind := samples[random.IntN(len(samples))]
			sample := spelled(kind[random.IntN(len(kind))])
			if cut := random.IntN(len(sample) + 1); random.IntN(2) == 0 {
				sample = []string{sample[:cut], sample[cut:]}[random.IntN(2)]
			}
			in += sample
		}
		checkProperties(t, in, random)
	}
}

func FuzzScreen(f *testing.F) {
	for _, in := range unchanged {
		f.Add(spelled(in))
	}
	f.Add(spelled(strings.Join(dropped, "^c^[!p")))
	f.Fuzz(func(t *testing.T, in string) { checkProperties(t, in, rand.New(rand.NewPCG(1, 2))) })
}
