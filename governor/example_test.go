package governor_test

import (
	"fmt"
	"log"
	"log/slog"

	"github.com/tare/tare/cache"
	"github.com/tare/tare/governor"
)

func ExampleStart() {
	g, err := governor.Start(governor.Options{
		MaxRSS:     1 << 30,
		OnPressure: func(s governor.State) { slog.Warn("memory", "state", s.String()) },
	})
	if err != nil {
		log.Fatal(err)
	}
	defer g.Stop()

	fmt.Println("pressure:", g.State().Pressure)
	// Output: pressure: none
}

func ExampleSubscribe() {
	c, err := cache.New(cache.Options{MaxBytes: 1 << 30})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	// The cache now shrinks when the process runs short, and regrows afterwards.
	cancel := governor.Subscribe(c)
	defer cancel()
	// Output:
}
