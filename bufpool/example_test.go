package bufpool_test

import (
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/tare/tare/bufpool"
)

func Example() {
	b := bufpool.Get()
	defer bufpool.Put(b)

	fmt.Fprintf(b, "%d frames\n", 30)
	if _, err := b.WriteTo(os.Stdout); err != nil {
		log.Print(err)
	}
	// Output: 30 frames
}

func ExamplePool() {
	bodies := bufpool.Pool{MaxIdleBytes: 1 << 20}

	b := bodies.Get()
	upload := strings.NewReader(strings.Repeat("x", 5<<20))
	if _, err := b.ReadFrom(io.LimitReader(upload, 8<<20)); err != nil {
		log.Fatal(err)
	}
	fmt.Println("read", b.Len())
	bodies.Put(b)
	fmt.Println("within the bound:", bodies.IdleBytes() <= 1<<20)
	// Output:
	// read 5242880
	// within the bound: true
}
