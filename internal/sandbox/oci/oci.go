// Package oci writes a plan as the config.json of an OCI bundle: Export for any runtime, and
// Guest for the runsc that package gvisor starts.
//
// The configs are plain JSON objects, because importing runtime-spec's types costs work at
// start-up. The tests read them back into those types.
package oci

import "encoding/json"

type object = map[string]any

// config adds what all of our configs have in common, and encodes the result.
func config(fields object, hostname string) []byte {
	fields["ociVersion"], fields["hostname"] = "1.0.2", hostname
	text, _ := json.MarshalIndent(fields, "", "  ") // strings, numbers and lists cannot fail
	return append(text, '\n')
}

func mount(kind, source, target string, options ...string) object {
	return object{"type": kind, "source": source, "destination": target, "options": options}
}

func bind(source, target string, options ...string) object {
	return mount("bind", source, target, append([]string{"rbind", "nosuid", "nodev"}, options...)...)
}

func access(writable bool) string {
	if writable {
		return "rw"
	}
	return "ro"
}

func capabilities(names ...string) object {
	names = append([]string{}, names...) // never null
	return object{"bounding": names, "effective": names, "permitted": names}
}

func namespaces(kinds ...string) (list []object) {
	for _, kind := range kinds {
		list = append(list, object{"type": kind})
	}
	return list
}

func rlimit(name string, limit int) object {
	return object{"type": name, "soft": limit, "hard": limit}
}
