package sandbox

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/seccomp"
)

func TestProfileMustLetTheProgramStart(t *testing.T) {
	for _, c := range []struct {
		denied         string
		trace, refused bool
	}{{"execve", false, true}, {"sendmsg", false, false}, {"sendmsg", true, true}, {"clock_gettime", true, true}, {"mount", true, false}} {
		profile := fmt.Sprintf(`{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": [%q], "action": "SCMP_ACT_ERRNO"}]}`, c.denied)
		filter, err := seccomp.New(seccomp.Options{Profile: []byte(profile), Trace: c.trace})
		testenv.Check(t, err)
		err = (&Plan{Filter: filter, Profile: true, Trace: c.trace}).CheckProfile()
		if (err != nil) != c.refused || err != nil && !strings.Contains(err.Error(), "--allow-syscall "+c.denied) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
