package termsafe

import (
	"strings"
	"testing"
)

func TestOnlyColourReachesTheTerminal(t *testing.T) {
	for in, want := range map[string]string{
		"plain € 👩‍🔬\r\n\t":               "plain € 👩‍🔬\r\n\t",
		"\x1b[1;31mred":                   "\x1b[1;31mred\x1b[0m",
		"\x1b[38;5;8mgrey":                "\x1b[38;5;8mgrey\x1b[0m",
		"\x1b[1;08mhidden":                "hidden",
		"a\x1b[2J\x1b[Hb\x1b[6n":          "ab",
		"\x1b[>4;2m":                      "",
		"\x1b]52;c;aGk=\a":                `\u001b]52;c;aGk=\u0007`,
		"\x1bc\b":                         `\u001bc\u0008`,
		"\u009b2J \x9b2J \u202eabc":       `\u009b2J \x9b2J \u202eabc`,
		"cut short \x1b[3":                `cut short \u001b[3`,
		"half a character \xe2\x82":       `half a character \xe2\x82`,
		"\x1b[" + strings.Repeat("1", 99): `\u001b[` + strings.Repeat("1", 99),
	} {
		for _, step := range []int{1, len(in)} {
			var got strings.Builder
			w := NewWriter(&got)
			for i := 0; i < len(in); i += step {
				if _, err := w.Write([]byte(in[i : i+step])); err != nil {
					t.Fatal(err)
				}
			}
			if err := w.Close(); err != nil || got.String() != want {
				t.Errorf("%q in steps of %d: got %q, %v; want %q", in, step, got.String(), err, want)
			}
		}
	}
}

func TestInvisibleTextIsSpelledOut(t *testing.T) {
	const in = "é\tpay\u200b\u3164\U000e0041\x1b[31m\r\n"
	if got, want := Line(in), `é\u0009pay\u200b\u3164\U000e0041\u001b[31m\u000d\n`; got != want {
		t.Errorf("Line gave %s, want %s", got, want)
	}
	if got := Text(in); !strings.HasPrefix(got, "é\tpay\\u200b") || !strings.HasSuffix(got, "\\u000d\n") {
		t.Errorf("Text gave %q", got)
	}
}
