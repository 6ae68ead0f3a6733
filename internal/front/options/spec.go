package options

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/gojail/gojail/internal/front/config"
	"github.com/gojail/gojail/internal/front/fullbuild"
	"github.com/gojail/gojail/jail"
	"github.com/gojail/gojail/seccomp"
)

// Spec applies --config to the parsed flags, and returns the jail that they describe.
// The lean build does not return if that jail needs the full one.
func (o *Jail) Spec() (spec jail.Spec, err error) {
	if err := o.readConfig(); err != nil {
		return spec, err
	}
	isCopyOnWrite := func(text string) bool {
		volume, _ := parseVolume(text)
		return volume.Mode == jail.CopyOnWrite
	}
	if len(o.allowHosts)+len(o.allowURLs)+len(o.secrets)+len(o.addHosts) > 0 || o.upstreamProxy != "" || o.policy != "" ||
		keyword(o.isolation) == "microvm" || (o.mayPatch || o.patch != "") && slices.ContainsFunc(o.volumes, isCopyOnWrite) {
		if err := fullbuild.Require(); err != nil { // before the other files, which may be pipes
			return spec, err
		}
	}
	if err := refuseEmptyValues(o.flags); err != nil {
		return spec, err
	}
	spec = jail.Spec{
		Dir: o.workdir, User: o.user, OutputDir: o.output, Python: o.python, Preload: splitLists(o.preload),
		Tools: splitLists(o.tools), Preset: keyword(o.preset), Languages: o.languages,
		Network: jail.Network{
			AllowHosts: splitLists(o.allowHosts), AllowURLs: o.allowURLs, AddHosts: o.addHosts,
			UpstreamProxy: o.upstreamProxy, AllowECH: o.allowECH,
		},
		Seccomp: jail.Seccomp{Allow: splitLists(o.allowSyscalls), TraceDenied: o.traceDenied},
		RootFS:  o.rootFS, Image: o.image, Isolation: keyword(o.isolation), Policy: o.policy, Audit: auditLog(o.audit),
		Kernel: o.kernel, Accel: keyword(o.accel), CgroupParent: o.cgroupParent, RequireCgroups: o.requireCgroups,
	}
	for _, read := range [...]func(*jail.Spec) error{o.readLimits, o.readMounts, o.readEnvironment, o.readLabels,
		o.readSecrets, o.readPorts, o.readProfile, o.docker.check} {
		if err := read(&spec); err != nil {
			return spec, err
		}
	}
	return spec, nil
}

func keyword(text string) string { return strings.ToLower(strings.TrimSpace(text)) }

func splitLists(lists []string) (items []string) {
	for _, list := range lists {
		for item := range strings.SplitSeq(list, ",") {
			items = append(items, strings.TrimSpace(item))
		}
	}
	return items
}

func auditLog(flag string) string {
	switch {
	case flag == "":
		return jail.DefaultAudit
	case keyword(flag) == "off":
		return ""
	case flag == jail.DefaultAudit:
		return "./" + flag
	}
	return flag
}

func (o *Jail) readEnvironment(spec *jail.Spec) error {
	for _, name := range o.envFiles {
		pairs, err := config.ReadEnvFile(name, os.LookupEnv)
		if err != nil {
			return err
		}
		spec.Env = append(spec.Env, pairs...)
	}
	for _, pair := range o.env {
		if pair == "" || strings.Contains(pair, "=") {
			spec.Env = append(spec.Env, pair)
		} else if value, set := os.LookupEnv(pair); set {
			spec.Env = append(spec.Env, pair+"="+value)
		}
	}
	return nil
}

// readSecrets quotes nothing that could be a value, as in --secret $TOKEN.
func (o *Jail) readSecrets(spec *jail.Spec) error {
	for _, text := range o.secrets {
		name, hosts, _ := strings.Cut(text, "=")
		name = strings.TrimSpace(name)
		value := os.Getenv(name)
		switch {
		case strings.Trim(hosts, "= ") == "":
			return errors.New("--secret takes the name of a variable and its hosts, as in TOKEN=api.example.org")
		case value == "" && slices.ContainsFunc(os.Environ(), func(pair string) bool { return strings.HasSuffix(pair, "="+name) }):
			return errors.New("--secret takes the name of a variable, and got a value or nothing: leave out the $, " +
				"as in TOKEN=api.example.org")
		case value == "":
			return fmt.Errorf("--secret %.60s: that variable is unset or empty: export it, with the secret as its value", name)
		}
		spec.Network.Secrets = append(spec.Network.Secrets, jail.Secret{Name: name, Value: value, Hosts: splitLists([]string{hosts})})
	}
	return nil
}

func (o *Jail) readLabels(spec *jail.Spec) error {
	labels := o.labels
	if o.name != "" {
		labels = append(slices.Clip(labels), "name="+o.name)
	}
	for _, label := range labels {
		key, value, _ := strings.Cut(label, "=")
		if key == "" {
			return fmt.Errorf("--label %q has no key: write it as agent=builder", label)
		}
		if spec.Labels == nil {
			spec.Labels = map[string]string{}
		}
		spec.Labels[key] = value
	}
	return nil
}

func (o *Jail) readProfile(spec *jail.Spec) error {
	if o.seccomp == "" {
		return nil
	}
	file, err := os.Open(o.seccomp)
	if err == nil {
		defer file.Close()
		spec.Seccomp.Profile, err = io.ReadAll(io.LimitReader(file, seccomp.MaxProfileSize+1))
	}
	if err != nil {
		return fmt.Errorf("--seccomp needs a profile in Docker's JSON format: %w", err)
	}
	return nil
}
