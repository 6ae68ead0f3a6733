package image

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/gojail/gojail/internal/front/statusline"
	"github.com/gojail/gojail/internal/image/imageimport"
	"github.com/gojail/gojail/internal/image/imagestore"
	"github.com/gojail/gojail/internal/text/units"
)

func pullCommand() command {
	return command{
		operands: "NAME[:TAG][@DIGEST]",
		about:    "Fetch an image for this machine from a registry, with Docker's credentials.\nPrints the reference that pins it.",
		examples: "  gojail image pull python:3.12-slim\n  gojail image pull localhost:5000/grader@sha256:...\n",
		setUp: func(flags *pflag.FlagSet) action {
			add := adder(flags)
			plainHTTP := flags.Bool("plain-http", false, "allow a registry without TLS, which loopback always may be")
			return func(store imagestore.Store, operands []string) error {
				return add(store, operands[0], func(im imageimport.Importer, ref imagestore.Reference) (imagestore.Entry, error) {
					im.PlainHTTP = *plainHTTP
					entry, err := im.Pull(context.Background(), ref)
					if err != nil {
						err = fmt.Errorf("cannot pull %s: %w", ref, err)
					}
					return entry, err
				})
			}
		},
	}
}

func importCommand() command {
	return command{
		operands: "PATH NAME[:TAG][@DIGEST]",
		about: "Store an image from an OCI layout or a docker save archive, and print the reference that\n" +
			"pins it. PATH is a directory, a tar file (plain, gzip or zstd), or - for stdin.\n" +
			"If it holds several images, NAME's digest, name or tag chooses one.",
		examples: "  gojail image import ./oci-layout grader:v2\n  docker save grader:v2 | gojail image import - grader:v2\n",
		setUp: func(flags *pflag.FlagSet) action {
			add := adder(flags)
			return func(store imagestore.Store, operands []string) error {
				return add(store, operands[1], func(im imageimport.Importer, ref imagestore.Reference) (imagestore.Entry, error) {
					entry, err := importPath(im, operands[0], ref)
					if err != nil {
						err = fmt.Errorf("cannot import %s: %w", operands[0], err)
					}
					return entry, err
				})
			}
		},
	}
}

func importPath(im imageimport.Importer, path string, ref imagestore.Reference) (imagestore.Entry, error) {
	if path == "-" {
		if term.IsTerminal(int(os.Stdin.Fd())) {
			return imagestore.Entry{}, errors.New("stdin is a terminal: pipe an archive in, or give its path")
		}
		return im.Import(os.Stdin, ref)
	}
	input, err := os.Open(path)
	if err != nil {
		return imagestore.Entry{}, errors.Unwrap(err) // The caller names the path.
	}
	defer input.Close()
	return im.Import(input, ref)
}

type fetchFunc func(imageimport.Importer, imagestore.Reference) (imagestore.Entry, error)

// adder declares the flags that pull and import share, and returns the steps that they share.
func adder(flags *pflag.FlagSet) func(store imagestore.Store, name string, fetch fetchFunc) error {
	maxSize := flags.String("max-size", units.FlagSize(imageimport.DefaultMaxSize),
		"refuse an image whose files add up to more than `SIZE`")
	maxEntries := flags.Int64("max-entries", imageimport.DefaultMaxEntries,
		"refuse an image with more than `N` files, directories and links")
	quiet := flags.BoolP("quiet", "q", false, "show no progress")
	return func(store imagestore.Store, name string, fetch fetchFunc) error {
		ref, err := imagestore.ParseReference(name)
		if err != nil {
			return err
		}
		im := imageimport.Importer{Store: store, MaxEntries: *maxEntries}
		if im.MaxSize, err = units.ParseSize(*maxSize); err != nil {
			return fmt.Errorf("--max-size: %w", err)
		}
		if im.MaxSize <= 0 || im.MaxEntries <= 0 {
			return errors.New("--max-size and --max-entries must be more than 0")
		}
		progress := statusline.Line{Terminal: os.Stderr}
		if !*quiet && term.IsTerminal(int(os.Stderr.Fd())) {
			im.Progress = showProgress(&progress)
		}
		entry, err := fetch(im, ref)
		progress.Clear()
		if err != nil {
			return err
		}
		if ref.Digest == "" {
			ref.Digest = entry.Digest
		}
		_, err = fmt.Println(ref)
		return err
	}
}
