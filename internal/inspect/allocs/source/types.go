package source

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/types"
	"os"

	"golang.org/x/tools/go/gcexportdata"

	"github.com/tare/tare/internal/inspect/allocs/toolchain"
)

// Types returns what the type checker finds in the file's package. It is never
// nil, but lacks whatever could not be checked.
func (f *File) Types() *types.Info {
	if f == nil {
		return new(types.Info)
	}
	s := f.set
	p := s.build.PackageOf(f.Path)
	if p == nil {
		return new(types.Info)
	}
	if s.checked[p] == nil {
		s.checked[p] = s.check(p)
	}
	return s.checked[p]
}

func (s *Set) check(p *toolchain.Package) *types.Info {
	var files []*ast.File
	for _, path := range p.Files() {
		if f := s.File(path); f != nil {
			files = append(files, f.syntax)
		}
	}
	info := &types.Info{Types: map[ast.Expr]types.TypeAndValue{}, Uses: map[*ast.Ident]types.Object{}}
	config := types.Config{Importer: importer{s, p}, FakeImportC: true, Error: func(error) {}}
	_, _ = config.Check(p.ImportPath, s.fset, files, info) // an error costs only some precision
	return info
}

// An importer reads the compiler's export data for one package's imports.
type importer struct {
	*Set
	from *toolchain.Package
}

func (i importer) Import(path string) (*types.Package, error) {
	if path == "unsafe" {
		return types.Unsafe, nil
	}
	p := cmp.Or(i.build.Package(i.from.ImportMap[path]), i.build.Package(path))
	if p == nil {
		return nil, fmt.Errorf("no package %s", path)
	}
	if done := i.imported[p.ImportPath]; done != nil && done.Complete() {
		return done, nil
	}
	file, err := os.Open(p.Export)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := gcexportdata.NewReader(file) //nolint:staticcheck // the build cache holds archives
	if err != nil {
		return nil, err
	}
	return gcexportdata.Read(data, i.fset, i.imported, p.ImportPath)
}

// Where returns the file and line that declare an object.
func (s *Set) Where(obj types.Object) (file string, line int) {
	at := s.fset.Position(obj.Pos())
	return s.build.Path(at.Filename), at.Line
}

// Object returns what a name, or the last name of a selector, refers to.
func (f *File) Object(x ast.Expr) types.Object {
	switch x := ast.Unparen(x).(type) {
	case *ast.Ident:
		return f.Types().Uses[x]
	case *ast.SelectorExpr:
		return f.Types().Uses[x.Sel]
	case *ast.IndexExpr: // perhaps a generic function
		if fn, ok := f.Object(x.X).(*types.Func); ok {
			return fn
		}
	case *ast.IndexListExpr:
		return f.Object(x.X)
	}
	return nil
}

// Underlying returns the underlying type of an expression, or nil.
func (f *File) Underlying(x ast.Expr) types.Type {
	if t := f.Types().TypeOf(x); t != nil {
		return t.Underlying()
	}
	return nil
}

// MapOf returns the map in an expression such as m[k], or nil.
func (f *File) MapOf(x ast.Expr) ast.Expr {
	if index, ok := ast.Unparen(x).(*ast.IndexExpr); ok {
		if _, ok := f.Underlying(index.X).(*types.Map); ok {
			return index.X
		}
	}
	return nil
}
