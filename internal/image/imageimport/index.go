package imageimport

import (
	"encoding/json"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// indexEntry is an element of an index. The OCI specification says to ignore one whose media type is
// unknown, so only that type is read of it: even its digest may be of a kind that we cannot parse.
type indexEntry struct{ v1.Descriptor }

func (e *indexEntry) UnmarshalJSON(text []byte) error {
	var labelled struct{ MediaType types.MediaType }
	if err := json.Unmarshal(text, &labelled); err != nil {
		return err
	}
	e.MediaType = labelled.MediaType
	if e.isUnknown() {
		return nil
	}
	return json.Unmarshal(text, &e.Descriptor)
}

// isUnknown leaves an entry that has no type to be judged by its content.
func (e *indexEntry) isUnknown() bool {
	return e.MediaType != "" && !e.MediaType.IsImage() && !e.MediaType.IsIndex()
}

// cpuLevel sorts the variant that every CPU of an architecture runs before those that need more.
func (e *indexEntry) cpuLevel() string {
	if e.Platform == nil || e.Platform.Variant == "v1" || e.Platform.Variant == "v8" {
		return ""
	}
	return e.Platform.Variant
}
