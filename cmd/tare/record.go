package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tare/tare/internal/bytesize"
	"github.com/tare/tare/internal/cli"
	"github.com/tare/tare/record"
)

func newRecord() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "record",
		Short: "Decode, encode and verify FlatBuffers, and compare their schemas",
		Example: `  tare record encode --schema order.fbs order.json -o order.bin
  tare record decode --schema order.fbs order.bin
  tare record verify --schema order.fbs order.bin
  tare record compat old/order.fbs order.fbs`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newRecordDecode(), newRecordEncode(), newRecordVerify(), newRecordCompat())
	for _, sub := range cmd.Commands() {
		run := sub.RunE
		sub.RunE = func(cmd *cobra.Command, args []string) error {
			if err := run(cmd, args); err != nil {
				return plainError{recordError{err}} // it may quote the input
			}
			return nil
		}
	}
	return cmd
}

// A recordError lacks the package's name, which only clutters a command's message.
type recordError struct{ error }

func (e recordError) Error() string { return strings.TrimPrefix(e.error.Error(), "record: ") }
func (e recordError) Unwrap() error { return e.error }

// recordFlags are those of the commands that take one schema and one file.
type recordFlags struct {
	schema, rootType string
	includes         []string
	maxBytes         bytesize.Size
	options          record.Options
}

func addIncludeFlag(cmd *cobra.Command, dirs *[]string) {
	cmd.Flags().StringArrayVarP(dirs, "include", "I", nil, "look for included schemas in `DIR` too (repeatable)")
}

func (f *recordFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVarP(&f.schema, "schema", "s", "", "the schema, an .fbs or .bfbs `FILE` (required)")
	addIncludeFlag(cmd, &f.includes)
	flags.StringVar(&f.rootType, "root-type", "", "the record's `TABLE`, if not the schema's root_type")
	flags.BoolVar(&f.options.SizePrefixed, "size-prefixed", false, "a record begins with its size")
	flags.BoolVar(&f.options.NoIdentifier, "no-identifier", false, "neither check nor write the file_identifier")
	flags.Var(&f.maxBytes, "max-bytes", "refuse a larger record (default 2GiB to read, 1GiB to write)")
	flags.Lookup("max-bytes").DefValue = "" // the text gives it
	flags.IntVar(&f.options.MaxDepth, "max-depth", 64, "refuse tables that nest deeper")
	flags.Int64Var(&f.options.MaxWork, "max-work", 0, "refuse a record that expands to more bytes (default 4 MiB and 64 times its size)")
	cmd.Args = func(_ *cobra.Command, args []string) error {
		switch {
		case f.schema == "":
			return errors.New("name the schema with --schema")
		case len(args) != 1:
			return errors.New("name one file, or - for standard input")
		case f.options.MaxDepth < 1 || f.options.MaxDepth > 10_000:
			return errors.New("--max-depth is from 1 to 10000")
		case f.options.MaxWork < 0:
			return errors.New("--max-work cannot be negative")
		}
		f.options.MaxBytes = int64(f.maxBytes)
		return nil
	}
}

// root loads the schema, and finds the table that records are of.
func (f *recordFlags) root() (*record.Type, error) {
	schema, err := record.Load(f.schema, f.includes...)
	switch {
	case err != nil:
		return nil, err
	case f.rootType == "" && schema.Root() == nil:
		return nil, fmt.Errorf("%s has no root_type; name a table with --root-type", f.schema)
	case f.rootType == "":
		return schema.Root(), nil
	}
	root, err := schema.Type(f.rootType)
	if err == nil && root.Kind() != record.KindTable {
		err = fmt.Errorf("%v is not a table", root)
	}
	if err != nil {
		return nil, cli.Usage(fmt.Errorf("--root-type: %w", recordError{err}))
	}
	return root, nil
}

func inputName(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}

// readInput reads a file of at most limit bytes; 0 stands for the format's own.
func readInput(cmd *cobra.Command, path string, limit int64) ([]byte, error) {
	const most = math.MaxInt32 - bytes.MinRead
	tooLarge := fmt.Errorf("%s is larger than --max-bytes, %v", inputName(path), bytesize.Size(limit))
	if limit == 0 || limit > most {
		limit, tooLarge = most, fmt.Errorf("%s is larger than 2 GiB", inputName(path))
	}
	var data bytes.Buffer
	in := cmd.InOrStdin()
	if path != "-" {
		f, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		if info, err := f.Stat(); err == nil && info.Size() > limit {
			return nil, tooLarge
		} else if err == nil {
			data.Grow(int(info.Size()) + bytes.MinRead)
		}
		in = f
	}
	if _, err := data.ReadFrom(io.LimitReader(in, limit+1)); err != nil {
		return nil, err
	}
	if int64(data.Len()) > limit {
		return nil, tooLarge
	}
	return data.Bytes(), nil
}

// eachRecord verifies a file's record, or its size-prefixed records in turn.
func (f *recordFlags) eachRecord(cmd *cobra.Command, path string, root *record.Type, visit func(record.Object) error) error {
	limit := f.options.MaxBytes
	if f.options.SizePrefixed {
		limit = 0
	}
	data, err := readInput(cmd, path, limit)
	if err != nil {
		return err
	}
	for pos := 0; pos == 0 || pos < len(data); {
		o, err := root.VerifyWith(data[pos:], f.options)
		if err == nil {
			err = visit(o)
		}
		if err != nil && pos > 0 {
			return fmt.Errorf("%s, the record at byte %d: %w", inputName(path), pos, recordError{err})
		} else if err != nil {
			return fmt.Errorf("%s: %w%s", inputName(path), recordError{err}, f.hint(root, data, err))
		}
		pos += len(o.Record())
	}
	return nil
}

// hint names what would get a refused record read.
func (f *recordFlags) hint(root *record.Type, data []byte, err error) string {
	if errors.Is(err, record.ErrLimit) {
		return "\nIf you trust it, raise --max-depth, --max-work or --max-bytes."
	}
	reframed, unidentified := f.options, f.options
	reframed.SizePrefixed, unidentified.NoIdentifier = !reframed.SizePrefixed, true
	validWith := func(opts record.Options) bool {
		_, err := root.VerifyWith(data, opts)
		return err == nil
	}
	switch {
	case !errors.Is(err, record.ErrInvalid):
	case validWith(unidentified):
		return "\nIt is valid with --no-identifier."
	case validWith(reframed) && reframed.SizePrefixed:
		return "\nIt is valid with --size-prefixed."
	case validWith(reframed):
		return "\nIt is valid without --size-prefixed."
	case bytes.HasPrefix(bytes.TrimLeft(data, "\ufeff \t\r\n"), []byte("{")) && bytes.IndexByte(data, 0) < 0:
		return "\nThis looks like JSON, which 'tare record encode' reads."
	}
	return ""
}
