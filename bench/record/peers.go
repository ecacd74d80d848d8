package main

import (
	"encoding/json"

	"github.com/hamba/avro/v2"
	"github.com/linkedin/goavro/v2"
)

// native is a record as the decoders that need no Go type return it.
type native = map[string]any

func weighNative(value any) (sum int64) {
	switch v := value.(type) {
	case native:
		for _, field := range v {
			sum += weighNative(field)
		}
	case []any:
		for _, element := range v {
			sum += weighNative(element)
		}
	case bool:
		return weighBool(v)
	case string:
		return weighText(v)
	case int32:
		return weighInt(v)
	case int:
		return int64(v)
	case int64:
		return v
	case float32:
		return weighFloat(v)
	case float64:
		return weighFloat(v)
	}
	return sum
}

type summer[T any] interface {
	*T
	sum() int64
}

// decoders returns the peers that decode a record before it can be read. Each
// reuses what its API lets it. Two is a struct with only the two fields.
func decoders[All, Two any, PA summer[All], PT summer[Two]](avroSchema string, value native, two func(native) int64) []contender {
	codec, schema := must(goavro.NewCodec(avroSchema)), avro.MustParse(avroSchema)
	asAvro, asJSON := must(codec.BinaryFromNative(nil, value)), must(json.Marshal(value))
	fromAvro := func() native {
		decoded, _, err := codec.NativeFromBinary(asAvro)
		check(err)
		return decoded.(native)
	}
	fromJSON := func() (decoded native) {
		check(json.Unmarshal(asJSON, &decoded))
		return decoded
	}
	all, some, writer := PA(new(All)), PT(new(Two)), avro.NewWriter(nil, 4096)
	check(avro.Unmarshal(schema, asAvro, all))
	var out []byte
	return []contender{
		{"hamba/avro, into a struct", [jobs]func() int64{
			readAll: func() int64 { check(avro.Unmarshal(schema, asAvro, all)); return all.sum() },
			readTwo: func() int64 { check(avro.Unmarshal(schema, asAvro, some)); return some.sum() },
			writeAll: func() int64 {
				writer.Reset(nil)
				writer.WriteVal(schema, all)
				check(writer.Error)
				return int64(writer.Buffered())
			},
		}},
		{"goavro", [jobs]func() int64{
			readAll:  func() int64 { return weighNative(fromAvro()) },
			readTwo:  func() int64 { return two(fromAvro()) },
			writeAll: func() int64 { out = must(codec.BinaryFromNative(out[:0], value)); return int64(len(out)) },
		}},
		{"encoding/json, into a map", [jobs]func() int64{
			readAll:  func() int64 { return weighNative(fromJSON()) },
			readTwo:  func() int64 { return two(fromJSON()) },
			writeAll: func() int64 { return int64(len(must(json.Marshal(value)))) },
		}},
	}
}
