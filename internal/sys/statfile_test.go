package sys

import (
	"math"
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestStatFileFollowsTheText(t *testing.T) {
	path := filepath.Join(t.TempDir(), "stat")
	write := func(text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("")
	f, err := OpenStatFile(path)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	for _, size := range []int{0, 64, 5000, 3} {
		want := strings.Repeat("x", size)
		write(want)
		if got, err := f.Read(); string(got) != want || err != nil {
			t.Errorf("got %d bytes, %v; want %d", len(got), err, size)
		}
	}
}

func TestField(t *testing.T) {
	text := []byte("total_file 1\nfile_mapped 2\nfile 3\nVmRSS:\t  4 kB\nName: x\nhuge 18446744073709551615")
	for key, want := range map[string]int64{"file": 3, "VmRSS:": 4, "huge": math.MaxInt64, "Name:": 0, "absent": 0} {
		if got, ok := Field(text, key); got != want || ok != (want != 0) {
			t.Errorf("%s: got %d, %v; want %d", key, got, ok, want)
		}
	}
}

func FuzzNumber(f *testing.F) {
	f.Add(" 9223372036854775808 kB")
	f.Add("12x")
	f.Fuzz(func(t *testing.T, text string) {
		got, rest, ok := Number([]byte(text))
		want, isNumber := new(big.Int).SetString(strings.TrimLeft(text[:len(text)-len(rest)], " \t"), 10)
		if ok != isNumber || ok && (want.IsInt64() && got != want.Int64() || !want.IsInt64() && got != math.MaxInt64) {
			t.Errorf("%q: got %d, %v", text, got, ok)
		}
	})
}
