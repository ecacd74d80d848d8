package record

import "strconv"

// A Kind is the sort of value that a [Type] describes. An enum has the kind of
// its integer type.
type Kind uint8

// The kinds. KindArray is an array of fixed length, found only in structs.
const (
	KindBool Kind = iota + 1
	KindInt8
	KindInt16
	KindInt32
	KindInt64
	KindUint8
	KindUint16
	KindUint32
	KindUint64
	KindFloat32
	KindFloat64
	KindString
	KindStruct
	KindTable
	KindUnion
	KindVector
	KindArray
)

var kindNames = [...]string{
	KindBool: "bool", KindInt8: "int8", KindInt16: "int16", KindInt32: "int32", KindInt64: "int64",
	KindUint8: "uint8", KindUint16: "uint16", KindUint32: "uint32", KindUint64: "uint64",
	KindFloat32: "float32", KindFloat64: "float64", KindString: "string",
	KindStruct: "struct", KindTable: "table", KindUnion: "union", KindVector: "vector", KindArray: "array",
}

func (k Kind) String() string {
	if k < KindBool || k > KindArray {
		return "Kind(" + strconv.Itoa(int(k)) + ")"
	}
	return kindNames[k]
}

func (k Kind) scalar() bool   { return k >= KindBool && k <= KindFloat64 }
func (k Kind) signed() bool   { return k >= KindInt8 && k <= KindInt64 }
func (k Kind) unsigned() bool { return k >= KindUint8 && k <= KindUint64 }
func (k Kind) integer() bool  { return k >= KindInt8 && k <= KindUint64 }
func (k Kind) float() bool    { return k == KindFloat32 || k == KindFloat64 }
func (k Kind) object() bool   { return k == KindStruct || k == KindTable }
func (k Kind) list() bool     { return k == KindVector || k == KindArray }

// inline kinds are stored in their parent; the others lie behind an offset.
func (k Kind) inline() bool { return k.scalar() || k == KindStruct || k == KindArray }

// builtins holds the scalar types and string, which all schemas share.
var builtins = func() (types [KindString + 1]Type) {
	sizes := [...]uint32{0, 1, 1, 2, 4, 8, 1, 2, 4, 8, 4, 8, offsetBytes}
	for k := KindBool; k <= KindString; k++ {
		types[k] = Type{kind: k, name: kindNames[k], size: sizes[k], align: sizes[k]}
	}
	return types
}()

var kindAliases = [...]string{
	KindInt8: "byte", KindInt16: "short", KindInt32: "int", KindInt64: "long",
	KindUint8: "ubyte", KindUint16: "ushort", KindUint32: "uint", KindUint64: "ulong",
	KindFloat32: "float", KindFloat64: "double", KindString: "string", KindBool: "bool",
}

func builtin(name string) *Type {
	for k := KindBool; k <= KindString; k++ {
		if name == kindNames[k] || name == kindAliases[k] {
			return &builtins[k]
		}
	}
	return nil
}
