package options

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/pflag"

	"github.com/gojail/gojail/internal/plan"
	"github.com/gojail/gojail/internal/plan/snippet"
	"github.com/gojail/gojail/internal/text/decode"
	"github.com/gojail/gojail/internal/text/units"
	"github.com/gojail/gojail/jail"
)

// Judging holds the flags that name what a program is judged by.
type Judging struct {
	cases, tests, compare, checker string
	stopOnFailure                  bool

	volumes []jail.Volume
	room    int64 // for the files that are still to be read
}

// AddJudging declares them.
func AddJudging(f *pflag.FlagSet) *Judging {
	j := &Judging{room: plan.MaxCaseBytes}
	f.StringVar(&j.cases, "cases", "", "judge it by each NAME.in in `DIR`, with its NAME.ans or NAME.out")
	f.StringVar(&j.compare, "compare", "", "`HOW` to compare a case's output: tokens (default), exact or float:TOLERANCE")
	f.StringVar(&j.checker, "checker", "", "have the program in `FILE` decide whether a case's output is right")
	f.BoolVar(&j.stopOnFailure, "stop-on-failure", false, "skip the cases after one that fails")
	f.StringVar(&j.tests, "tests", "", "judge Python code by the tests in `FILE`, from a second jail")
	return j
}

// Read puts what they name in the Spec.
func (j *Judging) Read(spec *jail.Spec, languages snippet.Set) (err error) {
	spec.Compare, spec.StopOnFailure, j.volumes = j.compare, j.stopOnFailure, spec.Volumes
	if j.checker != "" {
		spec.Checker = &jail.Checker{Language: LanguageOf(j.checker, languages)}
		if spec.Checker.Code, err = j.readText(j.checker); err != nil {
			return fmt.Errorf("--checker: %w", err)
		}
	}
	if j.tests != "" {
		if spec.Tests, err = j.readText(j.tests); err == nil && strings.TrimSpace(spec.Tests) == "" {
			err = fmt.Errorf("%s is empty, so any program would pass", j.tests)
		}
		if err != nil {
			return fmt.Errorf("--tests: %w", err)
		}
	}
	if j.cases != "" {
		if spec.Cases, err = j.readCases(); err != nil {
			return fmt.Errorf("--cases: %w", err)
		}
	}
	return nil
}

// readText gives text the form that it would have had from an editor on Linux. Any other bytes stay as they are.
func (j *Judging) readText(name string) (string, error) {
	file, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	whole, _ := filepath.Abs(name)
	for _, volume := range j.volumes {
		if plan.Holds(volume.Host, whole) {
			return "", fmt.Errorf("the program could read %s in the volume %s: move it, or mount less", name, volume.Host)
		}
	}
	var data []byte
	if info, _ := file.Stat(); info == nil || info.Size() <= j.room {
		data, err = io.ReadAll(io.LimitReader(file, j.room+1))
		j.room -= int64(len(data))
	} else {
		j.room = -1
	}
	if j.room < 0 {
		return "", fmt.Errorf("with %s, the files are over %s together: divide them", name, units.FormatSize(plan.MaxCaseBytes))
	}
	if text := decode.Text(string(data)); utf8.ValidString(text) && !strings.Contains(text, "\x00") {
		return strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(text), err
	}
	return string(data), err
}

// caseFiles are the names of one case's.
type caseFiles struct {
	name, input string
	answers     map[string]string // by extension
}

func (j *Judging) readCases() (cases []jail.Case, _ error) {
	found, err := listCases(j.cases)
	if err != nil {
		return nil, err
	}
	for _, files := range found {
		answer := cmp.Or(files.answers[".ans"], files.answers[".out"]) // beside an answer, .out is a program's
		switch {
		case files.input == "":
			return nil, fmt.Errorf("%s has no input: add %s.in, which may be empty", filepath.Join(j.cases, answer), files.name)
		case answer == "" && j.checker == "":
			return nil, fmt.Errorf("%s has no answer: add %s.ans or %[2]s.out", filepath.Join(j.cases, files.input), files.name)
		}
		stdin, err := j.readText(filepath.Join(j.cases, files.input))
		expected := ""
		if err == nil && answer != "" {
			expected, err = j.readText(filepath.Join(j.cases, answer))
		}
		if err != nil {
			return nil, err
		}
		cases = append(cases, jail.Case{Name: files.name, Stdin: []byte(stdin), Expected: []byte(expected)})
	}
	return cases, nil
}

// listCases puts 2 before 10.
func listCases(dir string) (list []*caseFiles, _ error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	byName := map[string]*caseFiles{}
	for _, entry := range entries {
		extension := strings.ToLower(filepath.Ext(entry.Name()))
		name := entry.Name()[:len(entry.Name())-len(filepath.Ext(entry.Name()))]
		isCase := slices.Contains([]string{".in", ".ans", ".out"}, extension) && entry.Name()[0] != '.' && !entry.IsDir()
		if !isCase || entry.Name() == "a.out" && byName["a"] == nil { // a compiler's
			continue
		}
		if byName[name] == nil {
			byName[name] = &caseFiles{name: name, answers: map[string]string{}}
			list = append(list, byName[name])
		}
		if byName[name].answers[extension] = entry.Name(); extension == ".in" {
			byName[name].input = entry.Name()
		}
	}
	switch {
	case len(list) == 0:
		return nil, errors.New(dir + " has no file such as 1.in: name the directory that holds the cases themselves")
	case len(list) > plan.MaxCases:
		return nil, fmt.Errorf("%d cases are too many: the limit is %d; divide them among directories", len(list), plan.MaxCases)
	}
	slices.SortStableFunc(list, func(a, b *caseFiles) int {
		x, y := strings.TrimRight(a.name, "0123456789"), strings.TrimRight(b.name, "0123456789")
		return cmp.Or(strings.Compare(x, y), len(a.name)-len(b.name))
	})
	return list, nil
}
