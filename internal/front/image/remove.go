package image

import (
	"fmt"
	"slices"

	"github.com/spf13/pflag"

	"github.com/gojail/gojail/internal/image/imagestore"
)

func removeCommand() command {
	return command{
		operands: "NAME[:TAG][@DIGEST]...",
		about: "Remove names from the store. A bare digest removes every name of that image. Its files go\n" +
			"with its last name or, if a jail is using them, with the first image command after that ends.",
		examples: "  gojail image remove python:3.12-slim\n  gojail image remove sha256:...\n",
		setUp:    func(*pflag.FlagSet) action { return remove },
	}
}

func remove(store imagestore.Store, names []string) error {
	removed, err := store.Remove(func(entries []imagestore.Entry) (chosen []imagestore.Entry, _ error) {
		for _, name := range names {
			matches, err := matcher(name)
			if err != nil {
				return nil, err
			}
			if !slices.ContainsFunc(entries, matches) {
				return nil, fmt.Errorf("%s is not in the store, so nothing was removed: `gojail image list` shows what is", name)
			}
			for _, e := range entries {
				if matches(e) {
					chosen = append(chosen, e)
				}
			}
		}
		return chosen, nil
	})
	if err != nil {
		return err
	}
	inUse, err := store.Sweep()
	for _, e := range removed {
		fmt.Println("removed", e.Reference())
		if slices.Contains(inUse, e.Digest) {
			note("a jail is using %s: its files stay until the first image command after that jail ends", e.Reference())
		}
	}
	return err
}

func matcher(name string) (func(imagestore.Entry) bool, error) {
	if imagestore.IsDigest(name) {
		return func(e imagestore.Entry) bool {
			return e.Matches(imagestore.Reference{Repository: e.Repository, Digest: name})
		}, nil
	}
	ref, err := imagestore.ParseReference(name)
	return func(e imagestore.Entry) bool { return e.Matches(ref) }, err
}
