package snippet

import (
	"strings"
	"testing"
)

// ticks lets the cases spell a backtick as ´ inside raw and quoted strings alike.
func ticks(s string) string { return strings.ReplaceAll(s, "´", "`") }

var replies = []struct{ name, reply, language, wantCode, wantLanguage string }{
	{"plain", "print(1)", "", "print(1)", "python"},
	{"plain with a language", "echo 1\n", "SH", "echo 1\n", "bash"},
	{"prose around", "Here's one:\n´´´python\nx = 1\n´´´\nThat's all.", "", "x = 1\n", "python"},
	{"tildes", "~~~JS\nf()\n~~~", "", "f()\n", "javascript"},
	{"longer fence", "´´´´py\ns = '''\n´´´\n'''\n´´´´", "", "s = '''\n´´´\n'''\n", "python"},
	{"in a list", "1. Run:\n   ´´´py\n   if x:\n       y\n   ´´´", "", "if x:\n    y\n", "python"},
	{"in a quote", "> ´´´py\n> if x:\n> \ty\n>\n> ´´´", "", "if x:\n\ty\n\n", "python"},
	{"in a list, by tab", "- Run:\n\t´´´py\n\tif x:\n\t\ty\n\t´´´", "", "if x:\n\ty\n", "python"},
	{"half a tab", "- ´´´py\n\tx\n  ´´´", "", "  x\n", "python"},
	{"deeply indented", "Run:\n\n        ´´´py\n        x\n        ´´´\ndone", "", "x\n", "python"},
	{"indented fence in a docstring", "´´´py\n'''\n    ´´´\n'''\n´´´", "", "'''\n    ´´´\n'''\n", "python"},
	{"inside HTML", "<details>\n´´´py\nx\n´´´\n</details>", "", "x\n", "python"},
	{"attributes", "´´´python title=\"a.js\" {1,3}\nx\n´´´", "", "x\n", "python"},
	{"pandoc", "´´´{.sql .numberLines}\nx\n´´´", "", "x\n", "sql"},
	{"file after a colon", "´´´js:src/a.py\nx\n´´´", "", "x\n", "javascript"},
	{"file name", "´´´run.sh\nx\n´´´", "", "x\n", "bash"},
	{"versioned", "´´´python3.12\nx\n´´´", "", "x\n", "python"},
	{"cut off", "´´´py\nx\ny", "", "x\ny\n", "python"},
	{"cut off within the fence", "´´´py\nx\n´´", "", "x\n", "python"},
	{"unlabelled, then its output", "´´´\nx\n´´´\ngives\n´´´\n1\n´´´", "", "x\n", "python"},
	{"unlabelled with a language", "´´´\nx\n´´´", "sql", "x\n", "sql"},
	{"labelled, then its output", "´´´py\nx\n´´´\n´´´\n1\n´´´\n´´´text\n2\n´´´", "", "x\n", "python"},
	{"output labelled as code", "´´´py\nx\n´´´\n**Expected output:**\n\n´´´py\n[1]\n´´´", "", "x\n", "python"},
	{"code that mentions output", "Code to print the output:\n´´´py\nx\n´´´", "", "x\n", "python"},
	{"transcript", "´´´py\nx\n´´´\n´´´python\n>>> x\n1\n´´´", "", "x\n", "python"},
	{"shell transcript", "´´´sh\nls\n´´´\n´´´bash\n$ ls\na\n´´´", "", "ls\n", "bash"},
	{"set-up first", "´´´bash\npip install a\n´´´\n´´´py\nx\n´´´\n´´´sh\npython a.py\n´´´", "", "x\n", "python"},
	{"set-up asked for", "´´´py\nx\n´´´\n´´´sh\ny\n´´´", "bash", "y\n", "bash"},
	{"split program", "´´´py\ndef f(): pass\n´´´\nThen:\n´´´python\nf()\n´´´", "", "def f(): pass\nf()\n", "python"},
	{"two languages", "´´´js\nx\n´´´\n´´´py\ny\n´´´", "", "x\n", "javascript"},
	{"reasoning", "<think>\n´´´py\ndraft\n´´´\n</think>\n´´´py\nx\n´´´", "", "x\n", "python"},
	{"quotes in prose", "Open with ´\"\"\"´:\n´´´py\nx\n´´´\nClose with ´\"\"\"´.", "", "x\n", "python"},
	{"apostrophes in prose", "Here's one:\n´´´sh\nx\n´´´\nThat's all.", "bash", "x\n", "bash"},
	{"backticks in prose", "Call ´f´:\n´´´js\nx\n´´´\n", "js", "x\n", "javascript"},
}

func TestExtract(t *testing.T) {
	for _, c := range replies {
		for _, form := range []struct{ mark, ending string }{{"", "\n"}, {"\ufeff", "\r\n"}, {"", "\r"}} {
			reply := form.mark + strings.ReplaceAll(ticks(c.reply), "\n", form.ending)
			code, lang, err := Extract(reply, c.language)
			if err != nil || code != ticks(c.wantCode) || lang.Name != c.wantLanguage {
				t.Errorf("%s: Extract(%q) = %q, %s, %v", c.name, reply, code, lang.Name, err)
			}
		}
	}
}

func TestUTF16IsDecodedAndOtherBytesAreKept(t *testing.T) {
	for reply, want := range map[string]string{"\xff\xfe\xe9\x00\r\x00\n\x00": "é\n", "\ufeff# caf\xe9\n": "# caf\xe9\n"} {
		if code, _, err := Extract(reply, ""); code != want || err != nil {
			t.Errorf("Extract(%q) = %q, %v", reply, code, err)
		}
	}
}

func TestPlainCodeMayQuoteAFence(t *testing.T) {
	for _, c := range []struct{ language, code string }{
		{"", "# it's ´here´\ndoc = \"\"\"\n´´´python\nprint(1)\n´´´\n\"\"\"\nprint(doc, '´')\n"},
		{"", "def f():\n    r'''Use:\n\n    ´´´\n    f()\n    '''\n"},
		{"js", "/*\n´´´js\nf()\n´´´\n*/\nlet s = ´\n~~~\n´\n"},
		{"bash", "cat <<'END'\n´´´sh\nit's\n´´´\nEND\necho $((1 << 2))\n"},
		{"sql", "SELECT 'it''s\n´´´\nx\n´´´\n';\n"},
	} {
		if code, _, err := Extract(ticks(c.code), c.language); err != nil || code != ticks(c.code) {
			t.Errorf("Extract(%q) = %q, %v", ticks(c.code), code, err)
		}
	}
}

func TestNothingToRun(t *testing.T) {
	for _, c := range []struct{ reply, language, want string }{
		{" \n", "", "no code"},
		{"<think>\n´´´py\ndraft\n´´´", "", "no code"},
		{"\xff\xfex\x00\x3d\xd8", "", "damaged UTF-16"},
		{"\xff\xfe\x00\x00x\x00\x00\x00", "", "UTF-32"},
		{"´´´rust\nx\n´´´\n´´´\n1\n´´´", "", `("rust", unlabelled)`},
		{"´´´console\n$ ls\n´´´", "", `"console"`},
		{"´´´\n$ ls\n´´´", "", "samples of output"},
		{"Output:\n´´´\n1\n´´´", "", "samples of output"},
		{"´´´py\n\n´´´", "", "empty"},
		{"´´´js\nx\n´´´\n´´´\n1\n´´´", "python", "block python"},
		{"´´´\x1bc\nx", "", `"\x1bc"`},
		{strings.Repeat("´´´py\nx\n´´´\n", maxBlocks+1), "", "more than 10000"},
		{"x", "cobol", "python, javascript, bash, sql"},
	} {
		if code, _, err := Extract(ticks(c.reply), c.language); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("Extract(%q) = %q, %v; want an error with %q", c.reply, code, err, c.want)
		}
	}
}

func TestEveryNameFindsItsOwnLanguage(t *testing.T) {
	for _, want := range Languages() {
		for _, name := range append(want.Aliases, want.Name) {
			if got, err := Lookup(strings.ToUpper(name)); err != nil || got.Name != want.Name {
				t.Errorf("Lookup(%q) = %s, %v", name, got.Name, err)
			}
		}
	}
}

func FuzzExtract(f *testing.F) {
	for _, c := range replies {
		f.Add(ticks(c.reply), c.language)
	}
	f.Fuzz(func(t *testing.T, reply, language string) {
		code, lang, err := Extract(reply, language)
		if err == nil && (strings.TrimSpace(code) == "" || strings.Contains(code, "\r") || lang.File == "") {
			t.Errorf("Extract(%q, %q) = %q, %q", reply, language, code, lang.Name)
		}
	})
}

func BenchmarkExtract(b *testing.B) {
	const size = 16 << 20
	for name, reply := range map[string]string{
		"program": "```py\n" + strings.Repeat("x = 1\n", size/6),
		"fences":  strings.Repeat("```\n", size/4),
		"markers": strings.Repeat("- ", size/2) + "x",
		"nesting": strings.Repeat("- ", 100) + "x" + strings.Repeat("\n", size),
		"quotes":  strings.Repeat(`"a" `, size/4) + "\n```",
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, _, _ = Extract(reply, "")
			}
		})
	}
}
