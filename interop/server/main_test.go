// Package server_test runs tare-cache beside the real servers, and under real clients.
package server_test

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tare/tare/interop/internal/harness"
)

var tareCache string

func TestMain(m *testing.M) { harness.Main(m, "tare-cache", &tareCache) }

func must(t *testing.T, err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}

// tool finds a program. Its absence is a skip, but in CI a failure.
func tool(t *testing.T, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	harness.Need(t, err)
	return path
}

// run runs a program to its end, and returns what it printed.
func run(t *testing.T, name string, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), tool(t, name), args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", name, args, err, out)
	}
	return string(out)
}

// start starts a server that lasts as long as the test.
func start(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
}

// A node is a running tare-cache.
type node struct {
	*exec.Cmd
	redis, memcached, http string
}

func startTare(t *testing.T, args ...string) *node {
	t.Helper()
	const anyPort = "127.0.0.1:0"
	n := &node{Cmd: exec.Command(tareCache, append([]string{"--redis", anyPort, "--memcached", anyPort, "--http", anyPort}, args...)...)}
	stderr, err := n.StderrPipe()
	must(t, err)
	start(t, n.Cmd)
	log := bufio.NewScanner(stderr)
	for log.Scan() && !strings.Contains(log.Text(), "ready") {
		for name, addr := range map[string]*string{"redis": &n.redis, "memcached": &n.memcached, "http": &n.http} {
			if _, rest, ok := strings.Cut(log.Text(), "protocol="+name+" address="); ok {
				*addr = rest
			}
		}
	}
	if n.redis == "" {
		t.Fatalf("tare-cache did not start: %s", log.Text())
	}
	go func() {
		for log.Scan() {
			fmt.Fprintln(os.Stderr, log.Text())
		}
	}()
	return n
}

func port(addr string) string { return addr[strings.LastIndexByte(addr, ':')+1:] }

// socketPath returns a short path that any user may create.
func socketPath(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "tare") //nolint:usetesting // t.TempDir's path can be too long for a socket
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return filepath.Join(dir, "s")
}

// A client is a raw connection.
type client struct {
	net.Conn
	*bufio.Reader
	t *testing.T
}

// dial waits for a server to listen.
func dial(t *testing.T, addr string) *client {
	t.Helper()
	network := "tcp"
	if addr[0] == '/' {
		network = "unix"
	}
	c, err := net.Dial(network, addr)
	for i := 0; err != nil && i < 1000; i++ {
		time.Sleep(20 * time.Millisecond)
		c, err = net.Dial(network, addr)
	}
	must(t, err)
	must(t, c.SetDeadline(time.Now().Add(3*time.Minute)))
	t.Cleanup(func() { _ = c.Close() })
	return &client{c, bufio.NewReader(c), t}
}

func (c *client) send(text string) {
	c.t.Helper()
	_, err := c.Write([]byte(text))
	must(c.t, err)
}

func (c *client) line() string {
	c.t.Helper()
	line, err := c.ReadString('\n')
	must(c.t, err)
	return line
}
