package image

import (
	"encoding/json"
	"fmt"
	"os"
	"text/tabwriter"
	"time"

	"github.com/spf13/pflag"

	"github.com/gojail/gojail/internal/image/imagestore"
	"github.com/gojail/gojail/internal/text/units"
)

func listCommand() command {
	return command{
		about:    "Show the stored images.",
		examples: "  gojail image list\n  gojail image list --json | jq -r '.[].digest'\n",
		setUp: func(flags *pflag.FlagSet) action {
			asJSON := flags.Bool("json", false, "print a JSON array")
			return func(store imagestore.Store, _ []string) error {
				entries, err := store.List()
				if err != nil {
					return err
				}
				if *asJSON {
					return printJSON(entries)
				}
				return printTable(entries)
			}
		},
	}
}

func printTable(entries []imagestore.Entry) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tDIGEST\tSIZE\tADDED")
	for _, e := range entries {
		name := imagestore.Reference{Repository: e.Repository, Tag: e.Tag}.String()
		if e.Tag == "" {
			name += ":<none>"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", name, e.Digest, units.FormatSize(e.Size), e.Added.Format(time.DateOnly))
	}
	return table.Flush()
}

func printJSON(entries []imagestore.Entry) error {
	type listed struct {
		Name         string    `json:"name"`
		Repository   string    `json:"repository"`
		Tag          string    `json:"tag,omitempty"`
		Digest       string    `json:"digest"`
		IndexDigests []string  `json:"index_digests"`
		SizeBytes    int64     `json:"size_bytes"`
		Added        time.Time `json:"added"`
	}
	list := []listed{}
	for _, e := range entries {
		list = append(list, listed{e.Reference().String(), e.Repository, e.Tag, e.Digest, e.Indexes, e.Size, e.Added.UTC()})
	}
	return json.NewEncoder(os.Stdout).Encode(list)
}
