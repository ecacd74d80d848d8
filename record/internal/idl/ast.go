// Package idl reads the syntax of .fbs files and follows their includes. It
// knows nothing of what the names mean.
package idl

import "github.com/tare/tare/record/internal/lex"

// A Schema is the declarations of a file and of all that it includes, in order.
type Schema struct {
	Decls      []*Decl
	Root       Ref // with no name if there is no root_type
	Identifier string
	// Compiled marks what came from a .bfbs: bit flags are masks and not bit
	// numbers, and attributes such as bit_flags may have been left out.
	Compiled bool
}

// DeclKind is a declaration's keyword.
type DeclKind string

// The declarations of types.
const (
	Table  DeclKind = "table"
	Struct DeclKind = "struct"
	Enum   DeclKind = "enum"
	Union  DeclKind = "union"
)

// A Decl declares a type.
type Decl struct {
	Pos        lex.Pos
	Kind       DeclKind
	Name       string // with its namespace
	Attributes Attributes
	Fields     []Field  // of a table or struct
	Underlying Ref      // of an enum or union
	Members    []Member // of an enum or union
}

// A Ref names a type from within a namespace.
type Ref struct {
	Pos       lex.Pos
	Name      string
	Namespace string
}

// A Field is declared in a table or struct.
type Field struct {
	Pos        lex.Pos
	Name       string
	Type       Ref // of the elements, if there are brackets
	Brackets   bool
	Length     int // of a fixed array
	Default    Literal
	Attributes Attributes
}

// A Member is declared in an enum or union.
type Member struct {
	Pos        lex.Pos
	Name       string
	Type       Ref
	Value      Literal
	Attributes Attributes
}

// A Literal is of kind End if it was left out, and of kind Punct if it is [].
type Literal struct {
	Pos lex.Pos
	lex.Token
}

// Attributes maps names to values. A value that was left out is empty.
type Attributes map[string]string

// Has reports whether the attribute was given.
func (a Attributes) Has(name string) bool {
	_, ok := a[name]
	return ok
}
