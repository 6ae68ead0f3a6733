package snippet

import (
	"slices"
	"strings"
	"testing"
)

// backticks lets the cases spell a backtick as ´ inside raw and quoted strings alike.
func backticks(s string) string { return strings.ReplaceAll(s, "´", "`") }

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

	{"lone closing tag", "Try\n´´´py\ndraft\n´´´\nNo.\n</think>\n´´´py\nx\n´´´", "", "x\n", "python"},
	{"closing tag in a line", "´´´py\ndraft\n´´´\nLet's go.</think>Here's one:\n´´´py\nx\n´´´", "", "x\n", "python"},
	{"closing tag between sentences", "´´´py\ndraft\n´´´\nFine. </think> See:\n´´´py\nx\n´´´", "", "x\n", "python"},
	{"closing tag on a fence", "´´´py\ndraft\n´´´</think>´´´py\nx\n´´´", "", "x\n", "python"},
	{"draft left open", "´´´py\ndraft(\n</think>\n´´´py\nx\n´´´", "", "x\n", "python"},
	{"draft with an open string", "´´´py\n'''\n´´´\n</think>\n´´´py\n'''a'''\n´´´", "", "'''a'''\n", "python"},
	{"plain code after reasoning", "It's easy.\n</think>\n\nprint(1)", "", "print(1)", "python"},
	{"two closing tags", "a\n</think>\n´´´py\ndraft\n´´´\n</think>\n´´´py\nx\n´´´", "", "x\n", "python"},
	{"reasoning after prose", "Sure.\n<thinking>\n´´´py\ndraft\n´´´\n</thinking>\n´´´py\nx\n´´´", "", "x\n", "python"},
	{"reasoning between blocks", "´´´py\nx\n´´´\n<think>\n´´´py\ndraft\n´´´\n</think>\n´´´py\ny\n´´´", "", "x\ny\n", "python"},
	{"reasoning that quotes its tag", "<think>\n´´´py\ns.split('</think>')\n´´´\n´´´py\ndraft\n´´´\n</think>\n´´´py\nx\n´´´", "", "x\n", "python"},
	{"tag in a block's string", "´´´py\ns = '''\n</think>\n'''\n´´´", "", "s = '''\n</think>\n'''\n", "python"},
	{"tag in a sentence", "´´´py\nx\n´´´\nIt drops ´</think>´,\nor the </think> tag.", "", "x\n", "python"},
	{"tag in the output", "´´´py\nx\n´´´\n´´´\n</think>\n´´´", "", "x\n", "python"},

	{"code tags", "Thought: add.\n<code>\nx\n</code>", "", "x\n", "python"},
	{"code tags on one line", "Thought: add. <code>x</code>", "js", "x\n", "javascript"},
	{"code tag cut off", "Code:\n<code>\n  if x:\n    y", "", "if x:\n  y\n", "python"},
	{"two code tags", "<code>\nx\n</code>\nThen\n<code>y\nz</code><end_code>", "", "x\ny\nz\n", "python"},
	{"code tag in its own string", "<code>\nprint('</code>')  # a </code> tag\ns = '''\n´´´py\n'''\n</code>", "", "print('</code>')  # a </code> tag\ns = '''\n´´´py\n'''\n", "python"},
	{"code tags around a fence", "<code>\n´´´\nx\n´´´\n</code>", "", "x\n", "python"},
	{"code tags beside a fence", "Call <code>f</code>:\n´´´py\nx\n´´´\n<code>f</code> is all.", "", "x\n", "python"},
	{"code tags and their output", "<code>\nx\n</code>\n´´´text\n1\n´´´", "", "x\n", "python"},
	{"code tags and unlabelled output", "<code>\nx\n</code>\nIt gives\n´´´\n1\n´´´", "", "x\n", "python"},
	{"HTML", "<pre><code class=\"language-js\">a &lt; b\n</code></pre>", "", "a < b\n", "javascript"},
	{"only a closing code tag", "print(1)\n</code>\nDone.", "", "print(1)\n", "python"},

	{"stop after the fence", "´´´py\nx\n´´´<end_code>", "", "x\n", "python"},
	{"stop in place of the fence", "´´´py\nx\n<end_code>\nObservation: 1", "", "x\n", "python"},
	{"stop after plain code", "print(1)<|im_end|>", "", "print(1)", "python"},
	{"closed on the code's line", "´´´python\nf()´´´\nThat is all.\n´´´\n1\n´´´", "", "f()\n", "python"},
	{"closed on the code's line, in JavaScript", "´´´js\ns.split(/´´´´/)\nf()´´´\nDone.", "", "s.split(/´´´´/)\nf()\n", "javascript"},
	{"closed on a comment", "´´´py\nx  # one´´´\nDone.", "", "x  # one\n", "python"},
	{"fence in a comment", "´´´py\n# drop ´´´\nx = '´´´'\n´´´", "", "# drop ´´´\nx = '´´´'\n", "python"},
	{"prose after the fence", "´´´py\nx\n´´´ That is all.", "", "x\n", "python"},
	{"prose before the fence", "Here it is: ´´´python\nx\n´´´\nDone.", "", "x\n", "python"},
	{"all on one line", "Run ´´´python print(1)´´´ now.", "", "print(1)\n", "python"},
	{"all on one line, unlabelled", "´´´print(1)´´´", "", "print(1)\n", "python"},
	{"code after the label", "´´´python import os\nx\n´´´", "", "import os\nx\n", "python"},
	{"label on the next line", "´´´\njs\nx\n´´´", "", "x\n", "javascript"},
	{"never closed before the next", "´´´py\nx\n´´´py\ny\n´´´", "", "x\ny\n", "python"},
	{"closed by a shorter fence", "´´´´py\nx\n´´´\nDone.", "", "x\n", "python"},
	{"closed by an indented fence", "´´´py\nif x:\n    y\n    ´´´\nDone.", "", "if x:\n    y\n", "python"},
	{"left of its list item", "1. Run:\n   ´´´py\nif x:\n    y\n   ´´´\n2. Done.", "", "if x:\n    y\n", "python"},
	{"only a closing fence", "print(1)\n´´´\nThat prints 1.", "", "print(1)\n", "python"},
	{"fences in a block's string", "´´´py\ns = '''\n´´´js\nx\n´´´\n'''\ny\n´´´\nDone.", "", "s = '''\n´´´js\nx\n´´´\n'''\ny\n", "python"},
	{"fence in a block's pattern", "´´´py\nre.findall(r'´´´python(.*)´´´', s)\n´´´", "", "re.findall(r'´´´python(.*)´´´', s)\n", "python"},
	{"tags in a block of another language", "´´´html\n<code>\n</think>\n</code>\n´´´\n´´´py\nx\n´´´", "", "x\n", "python"},
}

func TestExtract(t *testing.T) {
	for _, c := range replies {
		for _, form := range []struct{ mark, ending string }{{"", "\n"}, {"\ufeff", "\r\n"}, {"", "\r"}} {
			reply := form.mark + strings.ReplaceAll(backticks(c.reply), "\n", form.ending)
			code, lang, err := (Set{}).Extract(reply, c.language, All)
			if err != nil || code != backticks(c.wantCode) || lang.Name != c.wantLanguage {
				t.Errorf("%s: Extract(%q) = %q, %s, %v", c.name, reply, code, lang.Name, err)
			}
		}
	}
}

func TestUTF16IsDecodedAndOtherBytesAreKept(t *testing.T) {
	for reply, want := range map[string]string{"\xff\xfe\xe9\x00\r\x00\n\x00": "é\n", "\ufeff# caf\xe9\n": "# caf\xe9\n"} {
		if code, _, err := (Set{}).Extract(reply, "", All); code != want || err != nil {
			t.Errorf("Extract(%q) = %q, %v", reply, code, err)
		}
	}
}

func TestPlainCodeMayQuoteAFence(t *testing.T) {
	for _, c := range []struct{ language, code string }{
		{"", "# it's ´here´\ndoc = \"\"\"\n´´´python\nprint(1)\n´´´\n\"\"\"\nprint(doc, '´')\n"},
		{"", "def f():\n    r'''Use:\n\n    ´´´\n    f()\n    '''\n"},
		{"", "s = 'a</think>b'.split(\"</think>\")  # </think>\nprint('<code>x</code>', '<end_code>')  # ´´´"},
		{"", "prompt = '''\n<think>\n</think>\n<code>\nx\n</code>\n<end_code>\n'''\n"},
		{"", "prompt = '''\n<think>\n'''\n"},
		{"js", "s.replace(/<end_code>/, '').match(/<code>(.*)<\\/code>/)\nlet t = ´\n</think>\n´\n"},
		{"js", "s.match(/´´´js\\n(.*)´´´/s)\nf(/'/, '<code>x</code>')\n"},
		{"bash", "cat <<END\n<code>\n</think>\n</code>\nEND\nsed s,</s>,,\n"},
		{"js", "/*\n´´´js\nf()\n´´´\n*/\nlet s = ´\n~~~\n´\n"},
		{"bash", "cat <<'END'\n´´´sh\nit's\n´´´\nEND\necho $((1 << 2))\n"},
		{"sql", "SELECT 'it''s\n´´´\nx\n´´´\n';\n"},
	} {
		if code, _, err := (Set{}).Extract(backticks(c.code), c.language, All); err != nil || code != backticks(c.code) {
			t.Errorf("Extract(%q) = %q, %v", backticks(c.code), code, err)
		}
	}
}

func TestNothingToRun(t *testing.T) {
	for _, c := range []struct{ reply, language, want string }{
		{" \n", "", "no code"},
		{"<think>\n´´´py\ndraft\n´´´", "", "no code"},
		{"´´´py\ndraft\n´´´\n</think>\n", "", "no code"},
		{"\xff\xfex\x00\x3d\xd8", "", "damaged UTF-16"},
		{"\xff\xfe\x00\x00x\x00\x00\x00", "", "UTF-32"},
		{"´´´cobol\nx\n´´´\n´´´\n1\n´´´", "", `("cobol", unlabelled)`},
		{"´´´console\n$ ls\n´´´", "", `"console"`},
		{"´´´\n$ ls\n´´´", "", "samples of output"},
		{"Output:\n´´´\n1\n´´´", "", "samples of output"},
		{"´´´py\n\n´´´", "", "empty"},
		{"´´´js\nx\n´´´\n´´´\n1\n´´´", "python", "block python"},
		{"´´´\x1bc\nx", "", `"\x1bc"`},
		{strings.Repeat("´´´py\nx\n´´´\n", maxBlocks+1), "", "more than 10000"},
		{"x", "cobol", "python, javascript, bash, sql"},
	} {
		if code, _, err := (Set{}).Extract(backticks(c.reply), c.language, All); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("Extract(%q) = %q, %v; want an error with %q", c.reply, code, err, c.want)
		}
	}
}

func TestEveryNameFindsItsOwnLanguage(t *testing.T) {
	for _, want := range builtIn() {
		for _, name := range append(want.Aliases, want.Name) {
			if got, err := (Set{}).Lookup(strings.ToUpper(name)); err != nil || got.Name != want.Name {
				t.Errorf("Lookup(%q) = %s, %v", name, got.Name, err)
			}
		}
	}
}

func FuzzExtract(f *testing.F) {
	for _, c := range replies {
		f.Add(backticks(c.reply), c.language)
	}
	f.Fuzz(func(t *testing.T, reply, language string) {
		code, lang, err := (Set{}).Extract(reply, language, All)
		if err == nil && (strings.TrimSpace(code) == "" || strings.Contains(code, "\r") || lang.File == "") {
			t.Errorf("Extract(%q, %q) = %q, %q", reply, language, code, lang.Name)
		}
	})
}

func BenchmarkExtract(b *testing.B) {
	const size = 16 << 20
	for name, reply := range map[string]string{
		"program":  "```py\n" + strings.Repeat("x = 1\n", size/6),
		"fences":   strings.Repeat("```\n", size/4),
		"markers":  strings.Repeat("- ", size/2) + "x",
		"nesting":  strings.Repeat("- ", 100) + "x" + strings.Repeat("\n", size),
		"tags":     "```py\n" + strings.Repeat("</think>\n", size/9) + "```",
		"one line": strings.Repeat("</think>", size/8),
		"open":     strings.Repeat("```js\n/*\nx```\n"+strings.Repeat(" ", 2000), size/2020),
		"stops":    "```py\n# " + strings.Repeat("```", size/3) + "x\n```",
		"comments": "```py\n" + strings.Repeat("# </s>\n", size/7) + "```",
		"nested":   "```py\n'''\n" + strings.Repeat("```\n", size/8) + strings.Repeat(" ", size/2) + "'''",
		"quotes":   strings.Repeat(`"a" `, size/4) + "\n```",
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, _, _ = (Set{}).Extract(reply, "", All)
			}
		})
	}
}

func TestChoicesAmongBlocks(t *testing.T) {
	fenced := func(parts ...string) (reply string) {
		for pair := range slices.Chunk(parts, 2) {
			reply += "Then:\n```" + pair[0] + "\n" + pair[1] + "\n```\n"
		}
		return reply
	}
	for _, c := range []struct {
		reply          string
		choice         Choice
		language, code string
	}{
		{fenced("py", "a", "py", "b", "py", ">>> b", "sh", "c"), Last, "python", "b\n"},
		{fenced("sh", "c", "py", "a", "py", "b"), First, "python", "a\n"},
		{fenced("", "a", "", "b"), Last, "python", "b\n"},
		{fenced("c++", "a", "go", "b", "sql", "c"), All, "sql", "c\n"},
		{fenced("bash", "a", "rs", "b", "java", "c"), All, "rust", "b\n"},
		{fenced("", "import os", "c", "b"), All, "python", "import os\n"},
		{fenced("", "1 2", "c", "b"), All, "c", "b\n"},
		{"Use <code>std::sort</code>.\n" + fenced("cpp", "b"), All, "cpp", "b\n"},
	} {
		if code, language, err := (Set{}).Extract(c.reply, "", c.choice); code != c.code || language.Name != c.language {
			t.Errorf("%+v: got %q in %s, %v", c, code, language.Name, err)
		}
	}
}

func TestJavasPublicClass(t *testing.T) {
	for code, want := range map[string]string{
		"class A { public class B {} } public abstract class C$é<T> {}":       "C$é",
		"/* public class A */ @Note(\"public class B\") public record R() {}": "R",
		"class A { char c = '}'; public enum B {} }":                          "",
		"public class ../../x {}":                                             "x",
	} {
		if got := publicClass(code, likeC(`"""`)); got != want {
			t.Errorf("%s: got %q", code, got)
		}
	}
}
