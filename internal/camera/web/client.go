// Package web makes HTTP/1.1 requests over one connection at a time.
//
// It stands in for http.Transport, which links HTTP/2 and proxies at a cost in
// resident memory, and whose timeouts bound a whole request where a slow link
// needs them to bound only a lack of progress. It follows no redirects.
package web

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"
)

const (
	maxReplyBytes = 512 << 10
	// The kernel's own choice is megabytes, which count against a cgroup, and
	// which a slow link would still be sending when the reply is overdue.
	sendBufferBytes = 128 << 10
	// A body this large waits for the server's consent on a new connection.
	expectBytes = 32 << 10
	expectWait  = 2 * time.Second
)

// Reply is a response, read whole.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
}

// Client is not safe for concurrent use.
type Client struct {
	TLS *tls.Config
	// Timeout is the longest time without progress.
	Timeout time.Duration

	conn   net.Conn
	origin string
	budget io.LimitedReader
	in     *bufio.Reader
	out    *bufio.Writer
}

// patientConn renews its deadline before each write and read.
type patientConn struct {
	net.Conn
	timeout *time.Duration
}

func (c patientConn) Read(p []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(*c.timeout))
	return c.Conn.Read(p)
}

func (c patientConn) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(*c.timeout))
	return c.Conn.Write(p)
}

// Close drops the connection, if there is one.
func (c *Client) Close() {
	if c.conn != nil {
		c.conn.Close()
		c.conn = nil
	}
}

func (c *Client) dial(ctx context.Context, req *http.Request) error {
	secure, port := req.URL.Scheme == "https", "80"
	if secure {
		port = "443"
	}
	dialer := net.Dialer{Timeout: c.Timeout}
	raw, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(req.URL.Hostname(), cmp.Or(req.URL.Port(), port)))
	if err != nil {
		return err
	}
	if tcp, ok := raw.(*net.TCPConn); ok {
		_ = tcp.SetWriteBuffer(sendBufferBytes)
	}
	var conn net.Conn = patientConn{raw, &c.Timeout}
	if secure {
		config := cmp.Or(c.TLS, new(tls.Config)).Clone()
		config.ServerName = req.URL.Hostname()
		secured := tls.Client(conn, config)
		if err := secured.HandshakeContext(ctx); err != nil {
			raw.Close()
			return err
		}
		conn = secured
	}
	if c.in == nil {
		c.in, c.out = bufio.NewReader(nil), bufio.NewWriterSize(nil, 16<<10) // one TLS record
	}
	c.conn, c.budget.R = raw, conn
	c.in.Reset(&c.budget)
	c.out.Reset(conn)
	return nil
}

// Do sends a request, whose body, if any, comes from GetBody.
func (c *Client) Do(ctx context.Context, req *http.Request) (*Reply, error) {
	if origin := req.URL.Scheme + req.URL.Host; origin != c.origin {
		c.Close()
		c.origin = origin
	}
	for {
		fresh := c.conn == nil
		if fresh {
			if err := c.dial(ctx, req); err != nil {
				return nil, err
			}
		}
		conn := c.conn
		stop := context.AfterFunc(ctx, func() { conn.Close() })
		reply, keep, err := c.exchange(req, fresh && req.ContentLength >= expectBytes)
		if !stop() || !keep {
			c.Close()
		}
		if err != nil && ctx.Err() != nil {
			return nil, ctx.Err()
		}
		// The server may have closed an idle connection.
		if body, ok := errors.AsType[bodyError](err); ok {
			return nil, body.error
		} else if err == nil || fresh || errors.Is(err, os.ErrDeadlineExceeded) {
			return reply, err
		}
	}
}

// bodyError is a failure to read the request's body.
type bodyError struct{ error }

func (c *Client) exchange(req *http.Request, expect bool) (reply *Reply, keep bool, err error) {
	c.budget.N = maxReplyBytes
	fmt.Fprintf(c.out, "%s %s HTTP/1.1\r\nHost: %s\r\nUser-Agent: tare-cam\r\n", req.Method, req.URL.RequestURI(), cmp.Or(req.Host, req.URL.Host))
	if req.Method == http.MethodPut || req.Method == http.MethodPost {
		fmt.Fprintf(c.out, "Content-Length: %d\r\n", req.ContentLength)
	}
	if expect {
		_, _ = c.out.WriteString("Expect: 100-continue\r\n")
	}
	_ = req.Header.Write(c.out) // Flush reports errors
	_, _ = c.out.WriteString("\r\n")
	if expect {
		if reply, err := c.awaitConsent(req); reply != nil || err != nil {
			return reply, false, err
		}
	}
	sendErr := c.send(req)
	if errors.As(sendErr, new(bodyError)) || errors.Is(sendErr, os.ErrDeadlineExceeded) {
		return nil, false, sendErr
	}
	// A server that refuses may hang up first, and its reason is worth more.
	for reply == nil || reply.Status < http.StatusOK {
		if reply, keep, err = c.receive(req); err != nil {
			return nil, false, cmp.Or(sendErr, err)
		}
	}
	if sendErr != nil && reply.Status < http.StatusMultipleChoices {
		return nil, false, sendErr
	}
	return reply, keep && sendErr == nil && reply.Status < http.StatusMultipleChoices, nil
}

// awaitConsent returns a reply if the server has refused the body.
func (c *Client) awaitConsent(req *http.Request) (*Reply, error) {
	if err := c.out.Flush(); err != nil {
		return nil, err
	}
	usual := c.Timeout
	c.Timeout = min(usual, expectWait)
	_, err := c.in.Peek(1)
	if c.Timeout = usual; errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, nil
	}
	reply, _, err := c.receive(req)
	switch {
	case err != nil || reply.Status < http.StatusOK:
		return nil, err
	case reply.Status < http.StatusMultipleChoices:
		return nil, errors.New("the server claimed success before it had the data")
	}
	return reply, nil
}

func (c *Client) send(req *http.Request) error {
	if req.ContentLength == 0 {
		return c.out.Flush()
	}
	body, err := req.GetBody()
	if err != nil {
		return bodyError{err}
	}
	defer body.Close()
	for left := req.ContentLength; left > 0; {
		buf := c.out.AvailableBuffer()
		n, err := body.Read(buf[:min(int64(cap(buf)), left)])
		if left -= int64(n); err != nil && left > 0 {
			return bodyError{err}
		}
		_, _ = c.out.Write(buf[:n])
		if err := c.out.Flush(); err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) receive(req *http.Request) (reply *Reply, keep bool, err error) {
	response, err := http.ReadResponse(c.in, req)
	if err != nil {
		return nil, false, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if c.budget.N <= 0 {
		err = fmt.Errorf("the reply is longer than %d KiB", maxReplyBytes>>10)
	}
	return &Reply{response.StatusCode, response.Header, body}, !response.Close, err
}
