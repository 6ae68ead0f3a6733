package imageimport

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/testenv"
)

func layersOf(text string) (layers [][]byte) {
	for layer := range strings.SplitSeq(text, "|") {
		layers = append(layers, layerOf(layer))
	}
	return layers
}

func TestLayersApply(t *testing.T) {
	for name, c := range map[string]struct{ layers, want string }{
		"whiteout":                       {"a b d/x | .wh.a .wh.d", "b"},
		"whiteout of nothing":            {"f | .wh.a no/.wh.b f/.wh.c f/.wh..wh..opq", "f"},
		"whiteout spares its own layer":  {"a=old d/x | a=new d/y .wh.a .wh.d", "a=new d/ d/y"},
		"whiteout of a link":             {"d/x l->d | .wh.l", "d/ d/x"},
		"whiteout through a link":        {"d/x d/y l->/d | l/.wh.x", "d/ d/y l->/d"},
		"opaque first":                   {"d/x d/s/x k | d/.wh..wh..opq d/s/y", "d/ d/s/ d/s/y k"},
		"opaque last":                    {"d/x d/s/x k | d/s/y d/.wh..wh..opq", "d/ d/s/ d/s/y k"},
		"opaque root":                    {"a d/x | b .wh..wh..opq", "b"},
		"opaque directory over a link":   {"d/x l->d | l/ l/.wh..wh..opq l/y", "d/ d/x l/ l/y"},
		"directories merge":              {"d/x | d/ d/y", "d/ d/x d/y"},
		"file over a directory":          {"d/s/x | d=file", "d=file"},
		"link over a directory":          {"d/x e/x | d->e d/.wh.x d/y", "d->e e/ e/x e/y"},
		"directory over a file":          {"a b | a/ b/c/x", "a/ b/ b/c/ b/c/x"},
		"file over a link":               {"a=kept l->a | l=new", "a=kept l=new"},
		"parent replaced in its layer":   {"e/ d/x d->e d/y", "d->e e/ e/y"},
		"absolute link stays inside":     {"usr/lib/ lib->/usr/lib | lib/x", "lib->/usr/lib usr/ usr/lib/ usr/lib/x"},
		"link above the root stays":      {"up->../../.. | up/x", "up->../../.. x"},
		"odd spellings":                  {"./ /a ./b//c d/../e", "a b/ b/c e"},
		"hard link keeps old content":    {"a=old b=>a | a=new", "a=new b=old"},
		"hard link to a lower layer":     {"d/a=x l->/d | b=>/l/a | d/.wh.a", "b=x d/ l->/d"},
		"hard link to itself":            {"a=x a=>a", "a=x"},
		"hard link to a link":            {"l->/etc/passwd h=>l", "h->/etc/passwd l->/etc/passwd"},
		"AUFS bookkeeping":               {".wh..wh.plnk/ .wh..wh.plnk/1 a", "a"},
		"name that is not UTF-8":         {"\xff/\xfe", "\xff/ \xff/\xfe"},
		"file that ends in zeros, empty": {"a=\x00\x00 |", "a=\x00\x00"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			check(f.importBytes(layoutOf(layersOf(c.layers)...).tar(), "x"))
			f.wantTree("x", c.want)
		})
	}
}

func TestMalformedLayersAreRefused(t *testing.T) {
	for layers, want := range map[string]string{
		"../x":                               "outside the image",
		"a/../../x":                          "outside the image",
		"h=>../catalog":                      "outside the image",
		"h=>/etc/passwd":                     "must be an earlier file",
		"l->/etc h=>l/passwd":                "must be an earlier file",
		"d/ h=>d":                            "must be an earlier file",
		"a | .wh...":                         "names no file",
		"d/a | d/.wh..":                      "names no file",
		"d/a | d/.wh.":                       "names no file",
		".->/etc":                            "root must be a directory",
		"l->l l/x":                           "too many levels",
		strings.Repeat("d/", maxPathDepth+1): "128 levels",
		"l->" + strings.Repeat("a/../", 300) + ". l/x": "steps to follow",
	} {
		t.Run(fmt.Sprintf("%.20s", layers), func(t *testing.T) {
			f := newFixture(t)
			f.wantRefused(f.importBytes(layoutOf(layersOf(layers)...).tar(), "x"), want)
		})
	}
}

func TestAttributes(t *testing.T) {
	then := time.Unix(1_600_000_000, 0)
	capability := map[string]string{"SCHILY.xattr.security.capability": "\x01\x00\x00\x02\x80" + strings.Repeat("\x00", 15), "SCHILY.xattr.user.x": "y"}
	lower := tarOf(
		entry{Header: tar.Header{Typeflag: tar.TypeDir, Name: "./"}},
		entry{Header: tar.Header{Typeflag: tar.TypeDir, Name: "ro", Mode: 0o2555, ModTime: then}},
		entry{Header: tar.Header{Typeflag: tar.TypeDir, Name: "shut"}},
		entry{Header: tar.Header{Typeflag: tar.TypeDir, Name: "tmp", Mode: 0o1777}},
		entry{Header: tar.Header{Name: "su", Mode: 0o6755, Uid: 7, Gid: 7, ModTime: then, PAXRecords: capability}},
		parseEntry("su2=>su"), parseEntry("ro/old"), parseEntry("shut/d/x"), parseEntry("disk"),
	)
	upper := tarOf(
		parseEntry("ro/.wh.old"), parseEntry("ro/new"), parseEntry("implied/x"),
		entry{Header: tar.Header{Typeflag: tar.TypeBlock, Name: "disk", Devmajor: 8}},
		entry{Header: tar.Header{Typeflag: tar.TypeChar, Name: "null", Devmajor: 1, Devminor: 3}},
		entry{Header: tar.Header{Typeflag: tar.TypeFifo, Name: "fifo"}},
		parseEntry("null2=>null"),
	)
	f, archive := newFixture(t), layoutOf(lower, upper).tar()
	defer syscall.Umask(syscall.Umask(0o077))
	check(f.importBytes(archive, "x"))
	root := f.open("x").Root
	stat := func(name string) fs.FileInfo { return must(os.Lstat(filepath.Join(root, name))) }

	for name, want := range map[string]fs.FileMode{
		".": fs.ModeDir | 0o755, "implied": fs.ModeDir | 0o755, "ro": fs.ModeDir | 0o555, "shut": fs.ModeDir,
		"tmp": fs.ModeDir | fs.ModeSticky | 0o777, "su": 0o755, "ro/new": 0o644,
	} {
		if info := stat(name); info.Mode() != want || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
			t.Errorf("%s: %v, %+v; want %v and our own uid", name, info.Mode(), info.Sys(), want)
		}
	}
	for _, name := range []string{"ro/old", "disk", "null", "null2", "fifo"} {
		if _, err := os.Lstat(filepath.Join(root, name)); !os.IsNotExist(err) {
			t.Errorf("%s exists", name)
		}
	}
	for _, name := range []string{"security.capability", "user.x"} {
		if _, err := unix.Getxattr(filepath.Join(root, "su"), name, nil); err == nil {
			t.Errorf("%s was set", name)
		}
	}
	if !stat("su").ModTime().Equal(then) || !stat("ro").ModTime().Equal(then) {
		t.Error("modification times were lost")
	}
	if !os.SameFile(stat("su"), stat("su2")) {
		t.Error("the hard link is a copy")
	}
}

func TestLimits(t *testing.T) {
	var header bytes.Buffer
	check(tar.NewWriter(&header).WriteHeader(&tar.Header{Name: "huge", Size: 1 << 50}))
	kilobyte := strings.Repeat("x", 1000)
	for name, c := range map[string]struct {
		layers [][]byte
		want   string
	}{
		"size, by the header alone": {[][]byte{header.Bytes()}, "--max-size"},
		"size across layers":        {layersOf("a=" + kilobyte + "| a=" + kilobyte + "x"), "--max-size"},
		"entries across layers":     {layersOf("a b c | d e .wh.f"), "--max-entries"},
		"implied directories":       {layersOf("a/b/c/d/e/f"), "--max-entries"},
		"long names":                {layersOf(".wh." + kilobyte + kilobyte), "--max-entries"},
		"padding":                   {[][]byte{make([]byte, tarOverhead+1<<20)}, "padding"},
		"layers":                    {make([][]byte, maxLayers+1), "the limit is 256"},
	} {
		t.Run(name, func(t *testing.T) {
			f, l := newFixture(t), layout{}
			f.MaxSize, f.MaxEntries = 2000, 5
			compress := gzipped
			if name == "layers" {
				compress = plain
			}
			f.wantRefused(f.importPath(l.offering(l.imageWith(configOf("", c.layers...), compress, c.layers...)).directory(t), "x"), c.want)
		})
	}
	f := newFixture(t)
	f.MaxSize, f.MaxEntries = 2000, 5
	if err := f.importPath(layoutOf(layersOf("a="+kilobyte+" b c | d e="+kilobyte)...).directory(t), "x"); err != nil {
		t.Errorf("an image exactly at the limits: %v", err)
	}
}

func TestSparseFiles(t *testing.T) {
	const size = 32 << 20
	gnuTar, dir := testenv.Program(t, "tar"), t.TempDir()
	file := must(os.Create(filepath.Join(dir, "sparse")))
	must(file.WriteAt([]byte("middle"), size/2))
	check(file.Truncate(size))
	check(file.Close())
	for _, format := range []string{"gnu", "pax"} {
		layer, err := exec.Command(gnuTar, "-C", dir, "--sparse", "--format", format, "-cf", "-", "sparse").Output()
		if err != nil {
			testenv.Missing(t, "GNU tar")
		}
		f, archive := newFixture(t), layoutOf(layer).tar()
		f.MaxSize = size - 1
		f.wantRefused(f.importBytes(archive, "x"), "--max-size")
		f.MaxSize = size
		check(f.importBytes(archive, "x"))
		unpacked := filepath.Join(f.open("x").Root, "sparse")
		if !bytes.Equal(must(os.ReadFile(unpacked)), must(os.ReadFile(file.Name()))) {
			t.Errorf("%s: the content differs", format)
		}
		if blocks := must(os.Stat(unpacked)).Sys().(*syscall.Stat_t).Blocks; blocks*512 > size/4 {
			t.Errorf("%s: the holes were filled: %d blocks", format, blocks)
		}
	}
}

// applyBesideCanary applies layers, whatever comes of it, and checks that nothing beside the tree changed.
// The tree is deep enough that no path in a seed or a generated layer could leave the test's directory.
func applyBesideCanary(t *testing.T, layers func(outside string) [][]byte) {
	outside := filepath.Join(t.TempDir(), "1/2/3/4/5/6/7/8")
	root, canary := filepath.Join(outside, "root"), filepath.Join(outside, "a")
	check(os.MkdirAll(root, 0o700))
	check(os.WriteFile(canary, []byte("canary"), 0o600))
	files := must(openTree(root, &budget{maxSize: 1 << 20, maxEntries: 1000}))
	defer files.close()
	for _, layer := range layers(outside) {
		if outline, err := surveyLayer(bytes.NewReader(layer), describe(layer).Digest, files.budget); err == nil {
			_ = applyLayer(bytes.NewReader(layer), outline, files)
		}
	}
	info := must(os.Stat(canary))
	links := info.Sys().(*syscall.Stat_t).Nlink
	check(os.RemoveAll(root))
	if got := treeText(outside); got != "a=canary" || info.Mode() != 0o600 || links != 1 {
		t.Fatalf("outside the tree: %q, mode %v, %d links", got, info.Mode(), links)
	}
}

func TestRandomLayersStayInside(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	for range 200 {
		applyBesideCanary(t, func(outside string) [][]byte {
			var text []string
			for range 12 {
				dir, base, target := pick("", "a/", "b/", "a/b/"), pick("a", "b"), pick("..", "../a", "a", "b/..", outside, outside+"/a")
				text = append(text, dir+pick(base+"/", base+"=x", base+"->"+target, base+"=>"+pick("a", "b/a"), ".wh."+base, opaqueWhiteout), pick("", "|"))
			}
			return layersOf(strings.Join(text, " "))
		})
	}
}

func FuzzLayer(f *testing.F) {
	f.Add(layerOf("l->.. d/x"), layerOf("l/a=x l/.wh.a h=>l/a"))
	f.Add(layerOf("d/ d/l->../.."), layerOf("d/l/.wh..wh..opq .wh..."))
	f.Fuzz(func(t *testing.T, lower, upper []byte) {
		applyBesideCanary(t, func(string) [][]byte { return [][]byte{lower, upper} })
	})
}
