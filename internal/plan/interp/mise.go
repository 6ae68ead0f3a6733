package interp

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// isMiseShim recognises a link, in a directory of shims, to mise itself.
func isMiseShim(prog program) bool {
	return prog.name() != "mise" && filepath.Base(prog.real) == "mise" && miseDataDir(prog) != ""
}

func miseDataDir(shim program) string {
	for _, link := range shim.links {
		if dir := filepath.Dir(link.Path); filepath.Base(dir) == "shims" {
			return filepath.Dir(dir)
		}
	}
	return ""
}

// A miseConfig is one configuration file. Its exported fields are read from TOML.
type miseConfig struct {
	path    string
	project string // the directory that it governs
	variant string // the ".ci.local" of mise.ci.local.toml
	tools   []selection
	invalid bool

	Tools, Settings, Monorepo map[string]any
	MonorepoRoot              bool `toml:"monorepo_root"`
}

func (c miseConfig) isTOML() bool { return filepath.Base(c.path) != ".tool-versions" }

// miseSelections returns the selection of each installed tool that has the shim's program.
func (r *resolver) miseSelections(shim program) ([]selection, error) {
	configs, err := r.miseConfigs()
	if err != nil {
		return nil, err
	}
	installs := miseDataDir(shim) + "/installs"
	var selections []selection
	for _, tool := range list(installs) {
		s := selection{tool: tool, store: filepath.Join(installs, tool)}
		if !slices.ContainsFunc(list(s.store), func(version string) bool {
			_, ok := programOf(filepath.Join(s.store, version), shim.name())
			return ok
		}) {
			continue
		}
		source, err := r.requestVersions(&s, configs)
		if err != nil {
			return nil, err
		}
		if len(s.versions) <= maxVersions { // more are refused
			r.lockVersions(&s, source, configs)
		}
		for i, version := range s.versions {
			s.versions[i] = strings.TrimPrefix(version, "prefix:")
		}
		if len(s.versions) > 0 {
			selections = append(selections, s)
		}
	}
	return selections, nil
}

// requestVersions follows the tool's variable, then the first configuration that names the tool, which it
// returns if that is TOML.
func (r *resolver) requestVersions(s *selection, configs []miseConfig) (source *miseConfig, err error) {
	s.origin = versionVariable("MISE", s.tool)
	s.versions = strings.Fields(r.caller.Getenv(s.origin))
	if len(s.versions) > 0 {
		return nil, nil
	}
	for _, config := range configs {
		if config.invalid {
			return nil, invalidTOML(config.path)
		}
		i := slices.IndexFunc(config.tools, func(named selection) bool { return miseDirName(named.tool) == s.tool })
		if i < 0 {
			continue
		}
		s.versions, s.origin = config.tools[i].versions, config.path
		if config.isTOML() {
			source = &config
		}
		break
	}
	return source, nil
}

// miseConfigs reads the configuration, strongest first.
func (r *resolver) miseConfigs() (configs []miseConfig, err error) {
	workDir, err := r.workDir()
	if err != nil {
		return nil, err
	}
	for _, config := range r.misePlaces(workDir) {
		if text, ok := readConfig(config.path); ok {
			config.parse(text)
			configs = append(configs, config)
		}
	}
	return configs, nil
}

func (r *resolver) misePlaces(workDir string) (places []miseConfig) {
	variants := []string{".local", ""}
	for _, env := range r.miseEnvs() {
		variants = slices.Insert(variants, 0, env+".local", env)
	}
	stems := [...]string{".mise", "mise", "mise/config", ".mise/config", ".config/mise", ".config/mise/config"}
	for dir := range upward(workDir) {
		for _, variant := range variants {
			for _, stem := range stems {
				path := filepath.Join(dir, stem+variant+".toml")
				places = append(places, miseConfig{path: path, project: dir, variant: variant})
			}
		}
		places = append(places, miseConfig{path: filepath.Join(dir, ".tool-versions")})
	}
	configDir := cmp.Or(r.caller.Getenv("MISE_CONFIG_DIR"), r.envPath("XDG_CONFIG_HOME", ".config")+"/mise")
	global := cmp.Or(r.caller.Getenv("MISE_GLOBAL_CONFIG_FILE"), configDir+"/config.toml")
	for _, path := range [...]string{global, r.envPath("HOME", "") + "/.tool-versions", "/etc/mise/config.toml"} {
		places = append(places, miseConfig{path: path, project: filepath.Dir(path)})
	}
	return places
}

// miseEnvs returns the names in MISE_ENV, each after a dot.
func (r *resolver) miseEnvs() (envs []string) {
	for env := range strings.SplitSeq(r.caller.Getenv("MISE_ENV"), ",") {
		if env != "" {
			envs = append(envs, "."+env)
		}
	}
	return envs
}

func (c *miseConfig) parse(text string) {
	if !c.isTOML() {
		c.tools = parseToolVersions(text)
		return
	}
	c.invalid = toml.Unmarshal([]byte(text), c) != nil
	for _, tool := range slices.Sorted(maps.Keys(c.Tools)) {
		c.tools = append(c.tools, selection{tool: tool, versions: miseRequests(c.Tools[tool])})
	}
}

// miseRequests flattens "3.12", { version = "3.12" } and lists of either.
func miseRequests(value any) (versions []string) {
	switch value := value.(type) {
	case string:
		return []string{strings.Replace(value, "ref:", "ref-", 1)}
	case map[string]any:
		if prefix := asString(value["prefix"]); prefix != "" {
			return []string{"prefix:" + prefix}
		}
		return miseRequests(asString(value["version"]))
	case []any:
		for _, item := range value {
			versions = append(versions, miseRequests(item)...)
		}
	}
	return versions
}

func asString(value any) string {
	s, _ := value.(string)
	return s
}

// miseDirName returns the directory in which mise installs a tool such as "npm:@scope/name".
func miseDirName(tool string) string {
	tool = strings.TrimPrefix(tool, "core:")
	switch tool {
	case "nodejs":
		return "node"
	case "golang":
		return "go"
	}
	return strings.Join(strings.FieldsFunc(strings.ToLower(tool),
		func(c rune) bool { return strings.ContainsRune(":/@_", c) }), "-")
}

// invalidTOML leaves out the parser's own message, which can quote a file that a link led to.
func invalidTOML(path string) error {
	return fmt.Errorf("%q is not the TOML that its version manager expects: correct it, or name the program by its full path", path)
}
