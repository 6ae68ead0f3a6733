package jail

// A Case is an input, and the output that it calls for. Expected never enters the program's jail.
type Case struct {
	Name     string // for the results; optional
	Stdin    []byte
	Expected []byte
}

// A Checker is a program that decides whether an output is right. It runs in a jail of its own, and
// its arguments are the paths of the input, the output and the expected output. It exits with 0 to
// accept, and with 1 or 2 to reject. Any other end is VerdictInconclusive.
type Checker struct {
	Code     string `json:"code"`
	Language string `json:"language"` // python by default
}

// A Language adds to those that gojail knows, or replaces its namesake. Both commands find the code in
// their working directory. All that Compile leaves there, but for hidden files, is there for Run.
type Language struct {
	Name    string
	File    string   // the name to save the code under, such as main.rb
	Compile []string // optional
	Run     []string
}

// A Verdict is the outcome of Cases or Tests. Treat one that you do not know as a failure.
type Verdict string

// The verdicts.
const (
	VerdictAccepted     Verdict = "accepted"
	VerdictWrongAnswer  Verdict = "wrong_answer"
	VerdictRuntimeError Verdict = "runtime_error"
	VerdictTimeLimit    Verdict = "time_limit"
	VerdictMemoryLimit  Verdict = "memory_limit"
	VerdictOutputLimit  Verdict = "output_limit"
	VerdictCompileError Verdict = "compile_error" // also for a Reply that holds no code
	VerdictInconclusive Verdict = "inconclusive"  // the fault is not the program's
	VerdictSkipped      Verdict = "skipped"       // of a case that did not run
)
