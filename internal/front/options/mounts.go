package options

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gojail/gojail/internal/text/units"
	"github.com/gojail/gojail/jail"
)

func (o *Jail) readMounts(spec *jail.Spec) error {
	for _, text := range o.volumes {
		volume, err := parseVolume(text)
		if err != nil {
			return err
		}
		spec.Volumes = append(spec.Volumes, volume)
	}
	for _, text := range o.tmpfs {
		tmpfs, err := parseTmpfs(text)
		if err != nil {
			return fmt.Errorf("--tmpfs %s: %w", text, err)
		}
		spec.Tmpfs = append(spec.Tmpfs, tmpfs)
	}
	return nil
}

// parseVolume reads from the right, so that the host's path may have a colon in it.
func parseVolume(text string) (volume jail.Volume, err error) {
	parts := strings.Split(text, ":")
	if last := parts[len(parts)-1]; len(parts) > 1 && !strings.HasPrefix(last, "/") {
		volume.Mode, parts = jail.Mode(keyword(last)), parts[:len(parts)-1]
		if !slices.Contains([]jail.Mode{jail.ReadOnly, jail.ReadWrite, jail.CopyOnWrite}, volume.Mode) {
			return volume, fmt.Errorf("--volume %s: %q is neither an absolute path in the jail nor one of ro, rw and cow; write it as ./data:/data:ro", text, last)
		}
	}
	if len(parts) > 1 {
		volume.Jail, parts = parts[len(parts)-1], parts[:len(parts)-1]
		if volume.Jail == "" {
			return volume, fmt.Errorf("--volume %s has no path in the jail: write it as ./data:/data:ro", text)
		}
	}
	volume.Host = strings.Join(parts, ":")
	return volume, nil
}

func parseTmpfs(text string) (tmpfs jail.Tmpfs, err error) {
	var settings string
	tmpfs.Path, settings, _ = strings.Cut(text, ":")
	for setting := range strings.SplitSeq(settings, ",") {
		switch name, value, _ := strings.Cut(keyword(setting), "="); strings.TrimSpace(name) {
		case "size":
			if tmpfs.Size, err = units.ParseSize(value); err != nil {
				return tmpfs, err
			} else if tmpfs.Size == 0 {
				return tmpfs, errors.New("the size must be above 0")
			}
		case "noexec":
			tmpfs.NoExec = true
		case "", "rw", "exec", "nosuid", "nodev": // the defaults
		default:
			return tmpfs, fmt.Errorf("the option %q is not supported: only size=N and noexec are, as in /tmp:size=16m", setting)
		}
	}
	return tmpfs, nil
}
