package image

import (
	"github.com/gojail/gojail/internal/front/statusline"
	"github.com/gojail/gojail/internal/image/imageimport"
	"github.com/gojail/gojail/internal/text/units"
)

func showProgress(line *statusline.Line) func(imageimport.Progress) {
	return func(p imageimport.Progress) {
		line.Show(p.Step, "layer %d of %d: %s %s of %s",
			p.Layer, p.Layers, p.Step, units.FormatSize(p.Done), units.FormatSize(p.Total))
	}
}
