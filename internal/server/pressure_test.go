package server

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tare/tare/internal/server/ledger"
)

// In these tests, a server of 64 MiB has 12 MiB for large buffers, and 8 MiB is the largest.

func encode(args ...string) string {
	var b strings.Builder
	fmt.Fprintf(&b, "*%d|", len(args))
	for _, arg := range args {
		fmt.Fprintf(&b, "$%d|%s|", len(arg), arg)
	}
	return b.String()
}

func crlf(text string) string { return strings.ReplaceAll(text, "|", "\r\n") }

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it never came about that " + what)
		}
	}
}

// hog takes that many MiB of the clients' memory, until release is called.
func (s *testServer) hog(t *testing.T, mib int) (release func()) {
	t.Helper()
	var buffers []*ledger.Buffer
	for range mib {
		b := s.state.Ledger.Take(1<<20, time.Minute)
		if buffers = append(buffers, b); b == nil {
			t.Fatal("there is no memory to take")
		}
	}
	release = sync.OnceFunc(func() {
		for _, b := range buffers {
			s.state.Ledger.Put(b)
		}
	})
	t.Cleanup(release)
	return release
}

// A buffer that grows must not be kept from its limit by its own former self.
func TestRequestsAndRepliesUpToTheLimit(t *testing.T) {
	s, mset := start(t, nil), []string{"mset"}
	value := strings.Repeat("v", 1_300_000)
	for range 6 {
		mset = append(mset, "k", value)
	}
	expect(t, s.dial(t, "redis"), encode(mset...), "+OK|")
	expect(t, s.dial(t, "redis"), "multi|"+strings.Repeat(encode("set", "k", value), 6)+"exec|",
		"+OK|"+strings.Repeat("+QUEUED|", 6)+"*6|"+strings.Repeat("+OK|", 6))
	reply := "$1300000|" + value + "|"
	expect(t, s.dial(t, "redis"), "mget k k k k|mget k k k k k k|", "*4|"+strings.Repeat(reply, 4)+"*6|"+strings.Repeat(reply, 6))
}

// A transaction waits for the memory that its commands need, and then runs whole.
func TestExecIsWholeWhenMemoryIsShort(t *testing.T) {
	s, value := start(t, nil), strings.Repeat("v", 500_000)
	expect(t, s.dial(t, "redis"), encode("set", "a", value), "+OK|")
	release, c := s.hog(t, 12), s.dial(t, "redis")
	done := make(chan struct{})
	go func() {
		defer close(done)
		expect(t, c, "multi|rename a b|set a new|append b !|exec|", "+OK|+QUEUED|+QUEUED|+QUEUED|*3|+OK|+OK|:500001|")
	}()
	eventually(t, "it waited", func() bool { return s.state.Ledger.Strained() || t.Failed() })
	release()
	<-done
}

// A client that never pauses must let go of a large buffer that another is waiting for.
func TestBusyClientsShareLargeBuffers(t *testing.T) {
	value := strings.Repeat("v", 3_000_000)
	set := crlf(encode("set", "k", value))
	for name, request := range map[string]string{"requests": set + set, "replies": strings.Repeat("get k\r\n", 100_000)} {
		t.Run(name, func(t *testing.T) {
			s := start(t, nil)
			expect(t, s.dial(t, "redis"), encode("set", "k", value), "+OK|")
			s.hog(t, 8)
			busy := s.dial(t, "redis")
			go func() {
				for err := error(nil); err == nil; {
					_, err = io.WriteString(busy, request)
				}
			}()
			_, err := busy.Read(make([]byte, 1))
			must(t, err)
			go func() { _, _ = io.Copy(io.Discard, busy) }()
			expect(t, s.dial(t, "redis"), encode("set", "k", value), "+OK|")
		})
	}
}

// Many clients write a whole pipeline before they read any of its replies.
func TestPipelineLongerThanTheSocketBuffers(t *testing.T) {
	t.Parallel()
	cert, certFile, keyFile := selfSigned(t)
	roots := x509.NewCertPool()
	roots.AddCert(cert.Leaf)
	const n = 1000
	text := strings.Repeat("e", 16_000)
	for _, secure := range []bool{false, true} {
		s := start(t, func(c *Config) {
			if c.Memory = 256 << 20; secure {
				c.TLSCert, c.TLSKey = certFile, keyFile
			}
		})
		c := s.dial(t, "redis")
		must(t, c.(*net.TCPConn).SetWriteBuffer(256<<10))
		if secure {
			c = tls.Client(c, &tls.Config{RootCAs: roots, ServerName: "127.0.0.1"})
		}
		for i := range n {
			_, err := io.WriteString(c, crlf(encode("echo", fmt.Sprint(text, n+i))))
			must(t, err)
		}
		r, got := bufio.NewReader(c), make([]byte, len("$16004\r\n\r\n")+16_004)
		for i := range n {
			if _, err := io.ReadFull(r, got); string(got) != fmt.Sprint("$16004\r\n", text, n+i, "\r\n") {
				t.Fatalf("TLS %v: reply %d is wrong: %v", secure, i, err)
			}
		}
	}
}
