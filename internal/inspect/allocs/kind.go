package allocs

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"github.com/tare/tare/internal/inspect/allocs/callsite"
	"github.com/tare/tare/internal/inspect/allocs/escape"
	"github.com/tare/tare/internal/inspect/allocs/source"
)

// A Kind is a way to allocate.
type Kind string

// The kinds.
const (
	Escape      Kind = "escape"
	Make        Kind = "make"
	SliceGrowth Kind = "slice-growth"
	MapGrowth   Kind = "map-growth"
	Conversion  Kind = "conversion"
	Concat      Kind = "concat"
	Interface   Kind = "interface"
	Closure     Kind = "closure"
	Goroutine   Kind = "goroutine"
	Channel     Kind = "channel"
	Unknown     Kind = "unknown"
)

// allocators gives, for each kind, how the names of its functions begin. Some are
// the runtime's under another package's name, which a profile does not hide.
var allocators = map[Kind][]string{
	Escape: {"reflect.unsafe_New", "time.newTimer"},
	Make: {
		"runtime.makeslice", "runtime.makemap", "reflect.makemap", "reflect.unsafe_NewArray",
		"internal/bytealg.MakeNoZero", "maps.clone",
	},
	SliceGrowth: {"runtime.growslice", "runtime.moveSlice", "reflect.growslice"},
	MapGrowth:   {"runtime.mapassign", "runtime.mapdelete", "reflect.mapassign"},
	Conversion: {
		"runtime.slicebytetostring", "runtime.stringtoslice", "runtime.slicerunetostring", "runtime.intstring",
		"runtime.gostring", "runtime.gobytes",
	},
	Concat:    {"runtime.concat"},
	Interface: {"runtime.convT", "runtime.typeAssert", "runtime.interfaceSwitch", "runtime.getitab", "runtime.assertE2I"},
	Closure:   {"runtime.deferproc", "runtime.deferrangefunc"},
	Goroutine: {"runtime.newproc", "runtime.newcoro", "iter.newcoro", "runtime.semacquire", "sync.runtime_notifyListWait"},
	Channel:   {"runtime.makechan", "reflect.makechan", "runtime.chansend", "runtime.chanrecv", "runtime.selectgo"},
}

// kindOfFunction goes by the longest prefix that fits.
func kindOfFunction(name string) Kind {
	found, longest := Unknown, 0
	for kind, prefixes := range allocators {
		for _, prefix := range prefixes {
			if len(prefix) > longest && strings.HasPrefix(name, prefix) {
				found, longest = kind, len(prefix)
			}
		}
	}
	return found
}

func isRuntime(function string) bool {
	return strings.HasPrefix(function, "runtime.") || strings.HasPrefix(function, "internal/runtime/")
}

// isAllocator reports whether a function only allocates as its caller asks, so
// that the caller's line says more than its own.
func isAllocator(function string) bool {
	for _, prefix := range []string{
		"reflect.", "internal/bytealg.", "internal/runtime/", "maps.clone", "time.newTimer", "sync.runtime_", "internal/sync.runtime_",
		"runtime.malloc", "runtime.newobject", "runtime.newarray", "runtime.makeslice", "runtime.growslice",
	} {
		if strings.HasPrefix(function, prefix) {
			return true
		}
	}
	return false
}

// classify finds the kind of a sample: from the call if it is known, else from the source.
func (a *analyzer) classify(s *sample) Kind {
	switch leaf := s.stack[0].Function; {
	case isRuntime(leaf) && s.allocatedBy("runtime.newproc"):
		return Goroutine
	case isRuntime(leaf):
		return Unknown
	case kindOfFunction(leaf) != Unknown:
		return kindOfFunction(leaf)
	case callsite.IsObject(s.call.Callee):
		return a.classifyObject(s)
	case s.call.Callee != "":
		return kindOfFunction(s.call.Callee)
	case allocators[s.labelled] != nil:
		return s.labelled
	}
	if kinds := a.candidates(s); len(kinds) == 1 {
		return kinds[0]
	}
	return Unknown
}

// classifyObject tells apart what the compiler allocates as one plain object.
func (a *analyzer) classifyObject(s *sample) Kind {
	has := func(forms ...escape.Form) bool { return len(a.records(s, forms...)) > 0 }
	plain := has(escape.Variable, escape.Object, escape.Elements)
	leaf := s.stack[0]
	switch shape := s.call.Shape; {
	case s.call.Go:
		return Goroutine
	case shape == callsite.Closure:
		return Closure
	case shape == callsite.Other, plain:
		return Escape
	case shape == callsite.Unknown && begins[*ast.GoStmt](leaf.file, leaf.Line) != nil:
		return Goroutine
	case shape == callsite.Unknown && has(escape.Closure):
		return Closure
	case has(escape.Conversion): // of a constant
		return Conversion
	case shape == callsite.Unknown && has(escape.Value): // a method value
		return Closure
	}
	return Escape
}

var kindOfForm = map[escape.Form]Kind{
	escape.Variable: Escape, escape.Object: Escape, escape.Elements: Escape, escape.Make: Make, escape.Append: SliceGrowth,
	escape.Conversion: Conversion, escape.Concat: Concat, escape.Closure: Closure, escape.Value: Interface,
}

// candidates lists every kind that a sample's line could be, or none if it cannot be sure of them all.
func (a *analyzer) candidates(s *sample) []Kind {
	leaf := s.stack[0]
	if leaf.file == nil || !a.escapes.Has(a.build.PackageOf(s.stack[s.depth-1].File)) {
		return nil
	}
	var kinds []Kind
	for _, r := range a.records(s) {
		kind := kindOfForm[r.Form()]
		if kind == Closure && begins[*ast.GoStmt](leaf.file, leaf.Line) != nil {
			kind = Goroutine
		} else if kind == Interface && a.escapes.IsMethodValue(r) {
			kind = Closure
		}
		if kinds = append(kinds, kind); r.IsVariadic() && (kind == Concat || kind == Conversion) {
			kinds = append(kinds, Interface) // the new string is boxed as well
		}
	}
	// These allocate without escaping, so the compiler has no record of them.
	for _, kind := range []Kind{Make, Channel, SliceGrowth, MapGrowth, Conversion, Concat} {
		if operand(leaf.file, leaf.Line, kind) != nil {
			kinds = append(kinds, kind)
		}
	}
	slices.Sort(kinds)
	return slices.Compact(kinds)
}

// begins returns the first node of some type that begins on a line, or nil.
func begins[N ast.Node](file *source.File, line int) (none N) {
	for _, n := range file.On(line) {
		if typed, ok := n.(N); ok && file.Begins(n.Pos(), line) {
			return typed
		}
	}
	return none
}

// operand finds on a line the expression that a kind is about: the slice or map
// that grows, or else the whole expression. It returns nil if there is none.
func operand(file *source.File, line int, kind Kind) ast.Expr {
	for _, n := range file.On(line) {
		var targets []ast.Expr
		switch n := n.(type) {
		case *ast.CallExpr:
			if file.Begins(n.Lparen, line) && len(n.Args) > 0 && kindOfCall(file, n) == kind {
				if kind == SliceGrowth {
					return n.Args[0]
				}
				return n
			}
		case *ast.BinaryExpr:
			if kind == Concat && n.Op == token.ADD && file.Begins(n.OpPos, line) && isString(file.Underlying(n)) && file.Types().Types[n].Value == nil {
				return n
			}
		case *ast.IncDecStmt:
			targets = []ast.Expr{n.X}
		case *ast.AssignStmt:
			if kind == Concat && n.Tok == token.ADD_ASSIGN && file.Begins(n.TokPos, line) && isString(file.Underlying(n.Lhs[0])) {
				return &ast.BinaryExpr{X: n.Lhs[0], Op: token.ADD, Y: n.Rhs[0]}
			}
			targets = n.Lhs
		case *ast.CompositeLit:
			if kind == MapGrowth && len(n.Elts) > 0 {
				if _, ok := file.Underlying(n).(*types.Map); ok && (file.Begins(n.Lbrace, line) || slices.ContainsFunc(n.Elts, func(x ast.Expr) bool { return file.Begins(x.Pos(), line) })) {
					return n
				}
			}
		}
		for _, target := range targets {
			if kind == MapGrowth && file.Begins(target.Pos(), line) && file.MapOf(target) != nil {
				return file.MapOf(target)
			}
		}
	}
	return nil
}

func kindOfCall(file *source.File, call *ast.CallExpr) Kind {
	switch types.ExprString(call.Fun) {
	case "append":
		return SliceGrowth
	case "make":
		if _, ok := file.Underlying(call).(*types.Chan); ok {
			return Channel
		}
		return Make
	}
	if file.Types().Types[call.Fun].IsType() && isString(file.Underlying(call)) != isString(file.Underlying(call.Args[0])) {
		if _, boxed := file.Underlying(call).(*types.Interface); !boxed {
			return Conversion
		}
	}
	return Unknown
}

func isString(t types.Type) bool {
	basic, ok := t.(*types.Basic)
	return ok && basic.Info()&types.IsString != 0
}
