package judge

import "testing"

func TestComparisons(t *testing.T) {
	for _, c := range []struct{ how, output, expected, difference string }{
		{"", " 1\t2 \r\n\n", "1 2", ""},
		{"tokens", "", "\n", ""},
		{"tokens", "1", "1 2", `the output ends before token 2, where "2" is expected`},
		{"tokens", "1 2", "1\n", `token 2 is "2", where the output is expected to end`},
		{"tokens", "1.0", "1", `token 1 is "1.0", where "1" is expected`},
		{"tokens", "1\u00a02", "1 2", `token 1 is "1\u00a02", where "1" is expected`},
		{" Exact ", "a\nb\n", "a\nb\n", ""},
		{"exact", "a\nb", "a\nb\n", `line 2 is "b", where "b\n" is expected`},
		{"float:0.1", "1.1 yes 1050 0.05 nan", "1 yes 1e3 -0.04 nan", ""},
		{"float:0.1", "1.11", "1", `token 1 is "1.11", where "1" is expected`},
		{"float:1e300", "nan", "1", `token 1 is "nan", where "1" is expected`},
		{"float:1e300", "1", "inf", `token 1 is "1", where "inf" is expected`},
		{"float:0", "0x1p0", "1", `token 1 is "0x1p0", where "1" is expected`},
	} {
		how, err := parseComparison(c.how)
		if got := how.difference(c.output, c.expected); got != c.difference || err != nil {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
	for _, how := range []string{"float", "float:", "float:-1", "float:nan", "exact:1", "lines"} {
		if _, err := parseComparison(how); err == nil {
			t.Errorf("%q is taken", how)
		}
	}
}
