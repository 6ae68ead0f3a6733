package interp

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// maxLinkedWheels bounds the mounts, each of which costs a descriptor and time at every start.
const maxLinkedWheels = 200

// exposeUvParts adds what uv keeps outside a link-free venv. It reads nothing for an ordinary one,
// where listing the packages would slow every start.
func (r *resolver) exposeUvParts(venv, config string) {
	inCache := isUvBucket(filepath.Dir(venv)) // as with uvx, and an overlay from before the key
	isOverlay, isLayer := setting(config, "extends-environment") != "", len(r.layerBins) > 0
	if !inCache && !isOverlay && !isLayer && r.caller.Getenv("UV_LINK_MODE") != "symlink" {
		return
	}
	for _, lib := range list(venv + "/lib") {
		site := venv + "/lib/" + lib + "/site-packages"
		r.exposeLayers(site)
		r.exposeLinkedWheels(site)
	}
}

// exposeLayers adds the environments that `uv run --with` joins by a .pth file. That file may be forged, so
// it counts only where the caller's PATH agrees: uv puts each layer there.
func (r *resolver) exposeLayers(site string) {
	overlay, _ := readConfig(site + "/_uv_ephemeral_overlay.pth")
	path := filepath.SplitList(r.caller.Getenv("PATH"))
	for _, layerSite := range parseOverlay(overlay) {
		bin := filepath.Join(layerSite, "../../../bin")
		if !filepath.IsAbs(bin) || !slices.Contains(path, bin) || slices.Contains(r.layerBins, bin) {
			continue
		}
		// A layer that is no venv is the overlay's own base, which is exposed as that.
		realBin, links, _ := trace(bin)
		if realBin != "" && exists(filepath.Dir(realBin)+"/pyvenv.cfg") {
			r.layerBins = append(r.layerBins, bin)
			r.result.Links = append(r.result.Links, links...)
			r.exposeVenv(realBin)
		}
	}
}

// parseOverlay returns the argument of each site.addsitedir: a string, or bytes inside os.fsdecode.
func parseOverlay(text string) (dirs []string) {
	for _, call := range strings.Split(text, "site.addsitedir(")[1:] {
		call = strings.TrimPrefix(call, `__import__("os").fsdecode(b`)
		literal, _ := strconv.QuotedPrefix(strings.ReplaceAll(call, `\'`, `'`)) // Go lacks that one escape
		if dir, err := strconv.Unquote(literal); err == nil {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// exposeLinkedWheels adds the unpacked wheels in uv's cache that --link-mode symlink leaves the files in.
func (r *resolver) exposeLinkedWheels(site string) {
	for _, name := range list(site) {
		if !strings.HasSuffix(name, ".dist-info") {
			continue
		}
		wheel := linkedWheel(site, name)
		if wheel == "" || len(r.result.Binds) >= maxLinkedWheels {
			continue
		}
		// The link may be forged, so it has to know the wheel's own name in the cache, not some alias.
		dir, links, _ := trace(wheel)
		bucket := filepath.Dir(dir)
		if filepath.Base(dir) == filepath.Base(wheel) && isUvBucket(bucket) &&
			exists(bucket+"/../CACHEDIR.TAG") && exists(dir+"/"+name+"/METADATA") {
			r.addBind(dir)
			r.result.Links = append(r.result.Links, links...)
		}
	}
}

// linkedWheel returns the directory that a package's metadata is a link into, or "".
func linkedWheel(site, distInfo string) string {
	metadata := "/" + distInfo + "/METADATA"
	target, _ := os.Readlink(site + metadata)
	wheel, ok := strings.CutSuffix(target, metadata)
	if !ok || !filepath.IsAbs(wheel) {
		return ""
	}
	return filepath.Clean(wheel)
}

func isUvBucket(dir string) bool {
	name := filepath.Base(dir)
	return strings.HasPrefix(name, "archive-v") || strings.HasPrefix(name, "builds-v")
}
