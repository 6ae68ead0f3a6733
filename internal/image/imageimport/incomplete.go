package imageimport

import "errors"

// missingError says that a source lists a part which it does not have, and what to do about it.
type missingError string

func (e missingError) Error() string { return string(e) }

func isMissing(err error) bool { return errors.As(err, new(missingError)) }

const (
	// With containerd's store, Docker saves a whole index, but only the platforms that it has pulled in full.
	errNotSaved = missingError("the archive is incomplete: it lists this part but does not hold it, as when Docker " +
		"has not pulled this platform; run `docker pull --platform " + hostPlatform + " NAME` and save it again, " +
		"or use `gojail image pull NAME`")
	errNotPushed = missingError("the registry's copy is incomplete: it lists this part but does not have it; " +
		"push or mirror the image again, with " + hostPlatform)
)

var (
	errCutShort = errors.New("it seems cut short, as when `docker save` or a copy is interrupted: save or copy it again")
	errNoIndex  = errors.New("it has no index.json or manifest.json, so it is neither an OCI layout nor a " +
		"`docker save` archive; to run a plain tree of files, use --rootfs DIR")
)
