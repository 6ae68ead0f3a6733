# Nothing may write to the host through a volume. `cow` passes, since its writes are discarded.
package gojail

import rego.v1

default allow := false

allow if count(reasons) == 0

reasons contains sprintf("%s is writable: mount it with :ro or :cow", [volume.host]) if {
	some volume in input.volumes
	not volume.mode in {"ro", "cow"}
}
