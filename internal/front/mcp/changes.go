package mcp

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/gojail/gojail/internal/run"
	"github.com/gojail/gojail/internal/text/gitpatch"
	"github.com/gojail/gojail/internal/text/printable"
	"github.com/gojail/gojail/internal/text/units"
	"github.com/gojail/gojail/jail"
	"github.com/gojail/gojail/rootfs"
)

func (t *tools) showChanges(ctx context.Context, in fileInput) page {
	return t.withFiles(ctx, in.Session, func(call *fileCall) (page, error) {
		result, err := call.run(jail.Job{Diff: true})
		if err != nil {
			return page{}, err
		}
		only := path.Clean(cmp.Or(in.Path, "/"))
		if !path.IsAbs(only) {
			only = path.Join(t.workdir, only)
		}
		p := pageOfChanges(changesBeneath(only, result.Patches), cacheOf(only) == "")
		isEmpty := !slices.ContainsFunc(slices.Collect(maps.Values(result.Patches)), func(patch string) bool { return patch != "" })
		isInDoubt := slices.ContainsFunc(call.warnings, func(warning string) bool { return !run.IsStanding(warning) })
		if t.patch == nil || isEmpty && isInDoubt { // a mistyped or lost session must not cost the last patch
			return p, nil
		}
		p.heading += "; the user has the whole patch"
		return p, t.patch.Write(result.Patches)
	})
}

// A change is one file's part of a volume's patch.
type change struct {
	gitpatch.Part
	volume string
}

// changesBeneath puts edits first, since a build adds files by the hundred.
func changesBeneath(only string, patches map[string]string) (changes []change) {
	for _, volume := range slices.Sorted(maps.Keys(patches)) {
		for part := range gitpatch.Parts(patches[volume]) {
			part.Name = path.Join(volume, part.Name)
			if only == "/" || only == part.Name || rootfs.Beneath(part.Name, only) {
				changes = append(changes, change{part, volume})
			}
		}
	}
	order := []string{gitpatch.Modified, gitpatch.Added, gitpatch.Deleted}
	slices.SortStableFunc(changes, func(a, b change) int { return slices.Index(order, a.Kind) - slices.Index(order, b.Kind) })
	return changes
}

func pageOfChanges(changes []change, foldsCaches bool) page {
	if len(changes) == 0 {
		return page{heading: "no file is changed"}
	}
	var diffs, list strings.Builder
	room, unlisted, volume := maxPage-maxList, 0, ""
	notShown := func(format string, args ...any) {
		if line := lineOf("not shown: "+format, args...); list.Len()+len(line) > maxList {
			unlisted++
		} else {
			list.WriteString(line)
		}
	}
	cached := map[string]int{}
	for _, c := range changes {
		if cache := cacheOf(c.Name); cache != "" && foldsCaches {
			cached[cache]++
			continue
		}
		text, why := withNewlines(c.Text), "binary"
		if len(changes) == 1 {
			text, _ = excerpt(text, room-maxSentence)
		}
		if c.volume != volume {
			text = "in " + printable.Line(c.volume) + ":\n" + text
		}
		if !c.IsBinary && len(text) <= room && fit(text, room) == len(text) {
			room, volume = room-len(printable.Text(text)), c.volume
			diffs.WriteString(text)
			continue
		} else if !c.IsBinary {
			why = "a diff of " + units.FormatSize(int64(len(c.Text))) + ": give its path to see it"
		}
		notShown("%s %s (%s)", c.Kind, c.Name, why)
	}
	for _, cache := range slices.Sorted(maps.Keys(cached)) {
		notShown("%d in %s (a tool's own: remove it to keep it out of the patch)", cached[cache], cache)
	}
	if unlisted > 0 {
		fmt.Fprintf(&list, "not shown: %d more\n", unlisted)
	}
	heading := fmt.Sprintf("%d files are changed", len(changes))
	if len(changes) == 1 {
		heading = "1 file is changed"
	}
	return page{heading: heading, body: list.String() + diffs.String()}
}
