package plan

import (
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/oversight/egress"
	"github.com/gojail/gojail/rootfs"
)

// planNetwork leaves the Spec with all of its hosts in AllowHosts, and its secrets without their values.
func (p *Planner) planNetwork() error {
	n := &p.Spec.Network
	if len(n.AllowHosts)+len(n.AddHosts)+len(n.AllowURLs)+len(n.Secrets) == 0 && n.UpstreamProxy == "" {
		return nil
	}
	rules, err := egress.Parse(egress.Config{
		Allow: n.AllowHosts, Pins: n.AddHosts, Upstream: n.UpstreamProxy, AllowECH: n.AllowECH,
		URLs: n.AllowURLs, Secrets: n.Secrets,
	})
	if err != nil {
		return fault.InSpec(err)
	}
	n.AllowHosts, n.Secrets = slices.Concat(n.AllowHosts, rules.Decrypted()), rules.Secrets()
	if len(n.AllowHosts) > 0 {
		p.Egress, p.Common.ProxyPort = rules, egress.Port
	}
	return p.KeepSecretsOut(&p.Spec.Job)
}

// KeepSecretsOut drops a job's own setting of a secret's variable, and refuses a job that has the value elsewhere.
func (p *Planner) KeepSecretsOut(job *Job) error {
	if len(p.Spec.Network.Secrets) == 0 {
		return nil
	}
	job.Env = slices.DeleteFunc(slices.Clone(job.Env), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return p.Egress.IsSecret(name)
	})
	if name := p.Egress.SecretIn(append(slices.Clip(job.Command), job.Code, job.Tests)...); name != "" {
		return fault.Invalid("the command or code holds the value of the secret %s: have it read the jail's variable, "+
			`as in sh -c 'curl -H "Authorization: Bearer $%[1]s" ...', where single quotes keep your own shell out`, name)
	}
	texts := slices.AppendSeq(slices.Clip(job.Env), maps.Values(job.Labels))
	for _, content := range job.Files {
		texts = append(texts, string(content))
	}
	if name := p.Egress.SecretIn(texts...); name != "" {
		return fault.Invalid("a variable, label or file holds the value of the secret %s: leave it out, "+
			"or give that variable a --secret of its own", name)
	}
	return nil
}

// planTrust gives the jail the proxy's authority. The files lie in a tmpfs, which keeps them out of the skeleton.
func (p *Planner) planTrust() error {
	if p.Egress == nil || p.Egress.Authority() == "" {
		return nil
	}
	authority := p.Egress.Authority()
	place, others := p.systemBundle()
	p.trust = []rootfs.Mount{
		{Kind: rootfs.Tmpfs, Target: egress.TrustDir, Size: 2 * maxBundle},
		{Kind: rootfs.File, Target: egress.AuthorityFile, Source: authority},
		{Kind: rootfs.File, Target: egress.BundleFile, Source: others + "\n" + authority},
	}
	// For the programs that read no variable, such as wget. A tree's link could lead anywhere else.
	if rootfs.Beneath(place, "/etc/ssl/certs") || rootfs.Beneath(place, "/etc/pki") || rootfs.Beneath(place, "/etc/ca-certificates") {
		p.trust = append(p.trust, rootfs.Mount{Kind: rootfs.Mask, Target: place, Source: egress.BundleFile, IsFile: true})
	}
	return nil
}

const maxBundle = 4 << 20

// systemBundle returns the authorities that the jail's root has, and where it has them, without a link.
func (p *Planner) systemBundle() (place, content string) {
	for _, name := range [...]string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
		"/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"} {
		host, _ := filepath.EvalSymlinks(name)
		if p.Tree != "" {
			host = (&rootfs.Layout{Tree: p.Tree}).HostPath(name)
		}
		// A tree is not trusted: a jail that can write to it may swap a link in, and the file may be a FIFO.
		fd, err := unix.Openat2(unix.AT_FDCWD, host, &unix.OpenHow{
			Flags: unix.O_RDONLY | unix.O_NONBLOCK | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS,
		})
		if err != nil {
			continue
		}
		file := os.NewFile(uintptr(fd), host)
		defer file.Close()
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			text, _ := io.ReadAll(io.LimitReader(file, maxBundle))
			return filepath.Join("/", strings.TrimPrefix(host, p.Tree)), string(text)
		}
	}
	return "", ""
}
