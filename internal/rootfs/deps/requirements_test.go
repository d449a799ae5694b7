package deps

import (
	"fmt"
	"strings"
	"testing"
)

func parseFile(file string) (string, error) {
	found, err := Parse(ReadRequirements([]byte(file)))
	return fmt.Sprint(found), err
}

func TestRequirementsAsUsersSaveThem(t *testing.T) {
	const clean = "python-dateutil>=2.8,<3\nsix\n"
	wide := "\xff\xfe" + strings.Join(strings.Split(strings.ReplaceAll(clean, "\n", "\r\n"), ""), "\x00") + "\x00"
	for _, file := range []string{
		clean, wide, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r"),
		"# caf\xe9 \\\n\n  SIX\t# a comment\r\nsix\r\nPython_DateUtil >= 2.8 , <3",
		"six\npython.dateutil\u00a0(>=2.8, \\\r\n  <3) \\",
	} {
		if got, err := parseFile(file); err != nil || got != "[python-dateutil>=2.8,<3 six]" {
			t.Errorf("%q gives %s, %v", file, got, err)
		}
	}
}

func TestExtrasMarkersAndHashesAreKept(t *testing.T) {
	hash := "--hash=sha256:" + strings.Repeat("a", 64)
	got, err := parseFile("--require-hashes\nrequests[socks, x]==2.0 ; python_version < '4' \\\n    " + hash + "\n    # via nothing\n")
	if want := "[requests[socks,x]==2.0 ; python_version < '4' " + hash + "]"; err != nil || got != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestARequirementsFileCannotChangeTheIndexOrNameAPath(t *testing.T) {
	for want, files := range map[string][]string{
		"options are refused": {"--index-url http://127.0.0.1/x", "-i x", "--extra-index-url=x", "-f .", "-e .", "-r other.txt", "\\\n--no-index", "six\r--pre"},
		"URL and path":        {"six @ http://127.0.0.1/six.whl", "git+ssh://me:hunter2@host/x", "./six", ".", `C:\six`, "six-1.0-py3-none-any.whl", "six.tar.gz[x]"},
		"only option":         {"six --index-url=x", "six --config-settings a=b", "six --hash=md5:00", "six ; os_name == ' --pre '", "six\v--pre"},
		"not a requirement":   {"${TOKEN}", "six=1", "six dateutil", "six\x00", "six;--index-url=x"},
		"has no --hash":       {"--require-hashes\nsix", "six\nb==1 --hash=sha256:" + strings.Repeat("0", 64)},
		"more than":           {strings.Repeat("six\n", maxRequirements+1)},
	} {
		for _, file := range files {
			if _, err := parseFile(file); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%.50q: %v, want %q", file, err, want)
			}
		}
	}
}

func TestScriptHeaders(t *testing.T) {
	const header = "# /// script\n# requires-python = \">=3.9\"\n#\n# dependencies = [\n#   \"six<2\", # why\n# ]\n# ///\n"
	for code, want := range map[string]string{
		"#!/usr/bin/env python3\n" + header + "# a comment\nprint(1)": "[six<2] <nil>",
		"\ufeff" + strings.ReplaceAll(header, "\n", "\r\n"):           "[six<2] <nil>",
		header + "# /// other\n# not TOML\n# ///\n":                   "[six<2] <nil>",
		strings.TrimSuffix(header, "# ///\n") + "print(1)":            "[] <nil>",
		"x = '# /// script'":                            "[] <nil>",
		"\n# /// script\n# dependencies = six\n# ///\n": "[] the PEP 723 header at line 2",
	} {
		if lines, err := Inline(code); !strings.HasPrefix(fmt.Sprint(lines, " ", err), want) {
			t.Errorf("%q gives %q, %v", code, lines, err)
		}
	}
}
