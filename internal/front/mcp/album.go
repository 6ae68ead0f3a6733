package mcp

import (
	"bytes"
	"fmt"
	"image"
	_ "image/gif" // the formats that models take
	_ "image/jpeg"
	_ "image/png"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/gojail/gojail/internal/text/units"
)

// A model's API refuses a whole conversation over one image that is broken or too large.
const (
	maxImages    = 8
	maxImageSize = 3 << 20
	maxAlbumSize = 6 << 20
	maxImageSide = 8000
)

// An album holds the images of one result.
type album struct {
	images []mcp.Content
	size   int
}

// add returns the image's number, or why it was left out, or neither if content is no image.
// It reads only the two ends: decoding the pixels would be the program's work, done outside the jail.
func (a *album) add(content []byte) (number int, refusal string) {
	config, format, err := image.DecodeConfig(bytes.NewReader(content))
	switch {
	case format == "":
		return 0, ""
	case len(content) > maxImageSize || max(config.Width, config.Height) > maxImageSide:
		return 0, fmt.Sprintf("an image over %s or %d pixels a side: make it smaller",
			units.FormatSize(maxImageSize), maxImageSide)
	case err != nil || config.Width == 0 || config.Height == 0 || !bytes.HasSuffix(content, []byte(trailer(format))):
		return 0, "a damaged image"
	case len(a.images) == maxImages || a.size+len(content) > maxAlbumSize:
		return 0, fmt.Sprintf("past the %d images or %s of one result", maxImages, units.FormatSize(maxAlbumSize))
	}
	a.images, a.size = append(a.images, &mcp.ImageContent{Data: content, MIMEType: "image/" + format}), a.size+len(content)
	return len(a.images), ""
}

// trailer is what a complete file ends with.
func trailer(format string) string {
	switch format {
	case "png":
		return "IEND\xae\x42\x60\x82"
	case "jpeg":
		return "\xff\xd9"
	}
	return "\x00;"
}
