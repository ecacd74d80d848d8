package offheap_test

import (
	"fmt"
	"log"
	"sync"

	"github.com/tare/tare/offheap"
)

func ExampleAlloc() {
	b, err := offheap.Alloc(1 << 20)
	if err != nil {
		log.Fatal(err)
	}
	defer b.Free()

	n := copy(b.Bytes(), "outside the heap")
	fmt.Printf("%s, %d bytes live\n", b.Bytes()[:n], offheap.ReadStats().LiveBytes)
	// Output: outside the heap, 1048576 bytes live
}

func ExampleShared() {
	frame, err := offheap.AllocShared(64 << 10)
	if err != nil {
		log.Fatal(err)
	}
	var consumers sync.WaitGroup
	for range 2 {
		mine := frame.Retain() // each owner gets a reference of its own
		consumers.Go(func() {
			defer mine.Release()
			fmt.Println("got", len(mine.Bytes()))
		})
	}
	frame.Release()
	consumers.Wait()
	fmt.Println("leaks:", offheap.CheckLeaks())
	// Output:
	// got 65536
	// got 65536
	// leaks: <nil>
}

func ExampleAuto() {
	a, err := offheap.AllocAuto(1 << 20)
	if err != nil {
		log.Fatal(err)
	}
	defer a.Free() // optional: the collector would do it

	a.With(func(mem []byte) { copy(mem[100:], "lent, not kept") })
	word := make([]byte, 4)
	if _, err := a.ReadAt(word, 100); err == nil {
		fmt.Printf("%s\n", word)
	}
	// Output: lent
}

func ExampleMakeSlice() {
	type sample struct {
		UnixMilli int64
		Value     float64
	}
	samples, err := offheap.MakeSlice[sample](1_000_000)
	if err != nil {
		log.Fatal(err)
	}
	defer samples.Free()
	samples.Set(7, sample{1000, 21.5})
	fmt.Println(samples.At(7))

	_, err = offheap.MakeSlice[[]byte](10)
	fmt.Println(err)
	// Output:
	// {1000 21.5}
	// offheap: the type []uint8 cannot be kept off the heap: it holds a pointer
}
