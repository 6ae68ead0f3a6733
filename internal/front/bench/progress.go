package bench

import "github.com/gojail/gojail/internal/front/statusline"

// ProgressBar suits Options.Progress.
func ProgressBar(line *statusline.Line) func(step string, done float64) {
	return func(step string, done float64) { line.Show(step, "[%-32s] %3.0f%% %s", bar(done, 1), done*100, step) }
}
