package record

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tare/tare/record/internal/idl"
)

// A Schema is a set of types. It never changes, and is safe for concurrent use.
type Schema struct {
	types      []*Type // as declared
	byName     map[string]*Type
	byLastName map[string][]*Type
	root       *Type
	identifier string
	align      uint32 // the most that anything in a record needs
}

// Load reads a schema from an .fbs or a .bfbs file, told apart by content. An
// include is looked for beside the file that names it, then in includeDirs,
// then beside path.
//
// An include can name any file. For a schema that you do not trust, use [Parse]
// or [LoadFS].
func Load(path string, includeDirs ...string) (*Schema, error) {
	dirs := make([]string, len(includeDirs))
	for i, dir := range includeDirs {
		dirs[i] = filepath.ToSlash(dir)
	}
	return LoadFS(osFiles{}, filepath.ToSlash(path), dirs...)
}

// osFiles differs from os.DirFS in that it takes absolute paths and "..".
type osFiles struct{}

func (osFiles) Open(name string) (fs.File, error)     { return os.Open(name) }
func (osFiles) Stat(name string) (fs.FileInfo, error) { return os.Stat(name) }

// LoadFS is like [Load], within a file system such as an embed.FS.
func LoadFS(files fs.FS, path string, includeDirs ...string) (*Schema, error) {
	data, err := idl.Read(files, path)
	if err != nil {
		return nil, public(err)
	}
	return loadData(path, data, files, includeDirs)
}

// Parse reads a schema that has no includes from the contents of an .fbs or a
// .bfbs file. The name is for errors. Parse keeps no reference to data.
func Parse(name string, data []byte) (*Schema, error) {
	if len(data) > idl.MaxBytes {
		return nil, &SyntaxError{File: name, Err: idl.ErrTooLarge}
	}
	return loadData(name, data, nil, nil)
}

func loadData(name string, data []byte, files fs.FS, includeDirs []string) (s *Schema, err error) {
	if compiled, prefixed := sniffCompiled(data); compiled {
		s, err = loadCompiled(name, data, prefixed)
	} else {
		s, err = loadText(name, data, files, includeDirs)
	}
	if err != nil {
		return nil, public(err)
	}
	return s, nil
}

func loadText(name string, text []byte, files fs.FS, includeDirs []string) (*Schema, error) {
	declared, err := idl.Parse(name, text, files, includeDirs)
	if err != nil {
		return nil, err
	}
	return resolve(declared)
}

// Root returns the root_type, or nil if the schema names none.
func (s *Schema) Root() *Type { return s.root }

// FileIdentifier returns the file_identifier, or "".
func (s *Schema) FileIdentifier() string { return s.identifier }

// Types returns the tables, structs, enums and unions, included ones too.
func (s *Schema) Types() []*Type { return slices.Clone(s.types) }

// Type finds a declared type. Its namespace may be left out if no other type
// has the same name.
func (s *Schema) Type(name string) (*Type, error) {
	if t := s.byName[name]; t != nil {
		return t, nil
	}
	switch found := s.byLastName[name]; len(found) {
	case 0:
		return nil, fmt.Errorf("record: the schema has no type %q%s", name, didYouMean(name, s.byLastName))
	case 1:
		return found[0], nil
	default:
		return nil, fmt.Errorf("record: %q could be %v or %v; give the namespace", name, found[0], found[1])
	}
}

// didYouMean suggests a name that differs only in letter case and underscores.
func didYouMean[T any](name string, known map[string]T) string {
	fold := func(s string) string { return strings.ToLower(strings.ReplaceAll(s, "_", "")) }
	folded, best := fold(name), ""
	for candidate := range known {
		if candidate != name && fold(candidate) == folded {
			best = max(best, candidate)
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", best)
}
