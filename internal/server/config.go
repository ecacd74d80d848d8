package server

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"unicode/utf8"

	"github.com/tare/tare/cache"
	"github.com/tare/tare/internal/bytesize"
	"github.com/tare/tare/internal/server/ledger"
)

// Config is a server's settings. Errors name them by their flags.
type Config struct {
	// Addresses of the listeners. One that is empty does not run.
	Redis, Memcached, HTTP string

	Memory         bytesize.Size
	MaxValue       bytesize.Size
	MaxConnections int

	Dir                    string
	Disk, DiskWritesPerDay bytesize.Size

	Password, PasswordFile       string
	TLSCert, TLSKey, TLSClientCA string
	// Unprotected allows a cache listener beyond loopback with no password or TLS.
	Unprotected bool

	Version string
	Log     *slog.Logger
	// OwnsProcess says that nothing else runs in this process, so the server
	// may tune the collector and count all of Go's memory as its own.
	OwnsProcess bool
}

// Defaults returns the default settings, which name no listener.
func Defaults() Config {
	return Config{Memory: 256 << 20, MaxValue: 16 << 20, MaxConnections: 65_000, Log: slog.Default()}
}

const (
	maxPasswordBytes = 512
	maxPEMBytes      = 1 << 20
)

// Check finds the mistakes that need no file to be read.
func (c *Config) Check() error {
	if err := ledger.CheckTotal(int64(c.Memory)); err != nil {
		return fmt.Errorf("--memory: %w", err)
	}
	switch {
	case c.MaxValue < 1024 || c.MaxValue > cache.MaxValueBytes:
		return errors.New("--max-value is from 1KiB to 512MiB")
	case c.MaxConnections < 1:
		return errors.New("--max-connections is at least 1")
	case c.Disk != 0 && c.Dir == "":
		return errors.New("--disk needs --dir, the folder for its files")
	case c.Disk != 0 && (c.Disk < 1<<20 || c.Disk > 16<<40):
		return errors.New("--disk is from 1MiB to 16TiB")
	case c.DiskWritesPerDay != 0 && c.Disk == 0:
		return errors.New("--disk-writes-per-day needs --disk")
	case c.Redis == "" && c.Memcached == "":
		return errors.New("there is no cache listener: add --redis or --memcached")
	case c.Password != "" && c.PasswordFile != "":
		return errors.New("the password is both in the environment and in --password-file: give one")
	case len(c.Password) > maxPasswordBytes:
		return fmt.Errorf("the password is over %d bytes", maxPasswordBytes)
	case (c.TLSCert == "") != (c.TLSKey == ""):
		return errors.New("--tls-cert and --tls-key go together")
	case c.TLSClientCA != "" && c.TLSCert == "":
		return errors.New("--tls-client-ca needs --tls-cert and --tls-key")
	}
	protected := c.Password != "" || c.PasswordFile != "" || c.TLSCert != "" || c.Unprotected
	for _, l := range c.listeners() {
		a, err := parseAddress(l.address)
		if err != nil {
			return fmt.Errorf("--%s: %w", l.name, err)
		}
		if !a.local && !protected {
			return fmt.Errorf("--%s %s can be reached from other machines: add --password-file or --tls-cert, or else --unprotected", l.name, l.address)
		}
	}
	return nil
}

type listener struct{ name, address string }

func (c *Config) listeners() []listener {
	all := []listener{{"redis", c.Redis}, {"memcached", c.Memcached}, {"http", c.HTTP}}
	return slices.DeleteFunc(all, func(l listener) bool { return l.address == "" })
}

// readText reads a small file as an editor may have saved it.
func readText(flag, path string, maxBytes int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxBytes+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", flag, err)
	case int64(len(text)) > maxBytes:
		return nil, fmt.Errorf("%s: %s is over %d bytes", flag, path, maxBytes)
	case !utf8.Valid(text) || bytes.Contains(text, []byte{0}):
		return nil, fmt.Errorf("%s: %s is not UTF-8 text: save it in that encoding", flag, path)
	}
	text = bytes.ReplaceAll(bytes.TrimPrefix(text, []byte("\ufeff")), []byte("\r\n"), []byte("\n"))
	return bytes.TrimSpace(bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))), nil
}

func (c *Config) password() (string, error) {
	if c.PasswordFile == "" {
		return c.Password, nil
	}
	text, err := readText("--password-file", c.PasswordFile, maxPasswordBytes)
	if err == nil && (len(text) == 0 || bytes.ContainsRune(text, '\n')) {
		err = fmt.Errorf("--password-file: %s must hold one line, the password", c.PasswordFile)
	}
	return string(text), err
}

// tls returns nil if TLS is off.
func (c *Config) tls() (*tls.Config, error) {
	if c.TLSCert == "" {
		return nil, nil
	}
	certPEM, certErr := readText("--tls-cert", c.TLSCert, maxPEMBytes)
	keyPEM, keyErr := readText("--tls-key", c.TLSKey, maxPEMBytes)
	if err := errors.Join(certErr, keyErr); err != nil {
		return nil, err
	}
	cert, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key must be a matching pair of PEM files: %w", err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{cert}, MinVersion: tls.VersionTLS12}
	if c.TLSClientCA != "" {
		caPEM, err := readText("--tls-client-ca", c.TLSClientCA, maxPEMBytes)
		if err != nil {
			return nil, err
		}
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
		if !config.ClientCAs.AppendCertsFromPEM(caPEM) {
			return nil, fmt.Errorf("--tls-client-ca: %s holds no PEM certificate", c.TLSClientCA)
		}
	}
	return config, nil
}
