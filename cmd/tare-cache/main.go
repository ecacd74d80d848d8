// Tare-cache is a cache server for Redis and memcached clients whose memory
// limit is that of the whole process.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/tare/tare/internal/cli"
	"github.com/tare/tare/internal/server"
)

func main() { os.Exit(cli.Run(context.Background(), command())) }

const defaultRedis = "127.0.0.1:6379"

func command() *cobra.Command {
	config := server.Defaults()
	cmd := &cobra.Command{
		Use:   "tare-cache",
		Short: "A cache server for Redis and memcached clients",
		Long: `A cache server for Redis and memcached clients, whose --memory is that of the
whole process.

Only the listeners that are named run; with none named, --redis is ` + defaultRedis + `.
An address is host:port or the path of a Unix socket. Each flag can also be set
from the environment, as in TARE_CACHE_MEMORY. TARE_CACHE_PASSWORD sets the password.`,
		Example: `  tare-cache
  tare-cache --memory 1GiB --redis 127.0.0.1:6379 --memcached 127.0.0.1:11211 --http 127.0.0.1:9121
  tare-cache --memory 1GiB --dir /var/cache/tare-cache --disk 20GiB`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := cli.FlagsFromEnv(cmd.Flags(), "TARE_CACHE"); err != nil {
				return cli.Usage(err)
			}
			if config.Redis == "" && config.Memcached == "" && config.HTTP == "" {
				config.Redis = defaultRedis
			}
			config.Password, config.Version, config.OwnsProcess = os.Getenv("TARE_CACHE_PASSWORD"), cli.Version(), true
			if err := config.Check(); err != nil {
				return cli.Usage(err)
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			context.AfterFunc(ctx, stop) // a second signal ends it at once
			s, err := server.Listen(ctx, config)
			if err != nil {
				return err
			}
			return s.Run(ctx)
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.Var(&config.Memory, "memory", "the most RSS of the whole process, from 32MiB")
	f.StringVar(&config.Redis, "redis", "", "serve Redis clients at this `address`")
	f.StringVar(&config.Memcached, "memcached", "", "serve memcached clients at this `address`")
	f.StringVar(&config.HTTP, "http", "", "serve /metrics, /healthz and /readyz at this `address`")
	f.StringVar(&config.Dir, "dir", "", "keep the contents in this `folder` from a clean stop to the next start")
	f.Var(&config.Disk, "disk", "keep what leaves memory in --dir, up to this size")
	f.Var(&config.DiskWritesPerDay, "disk-writes-per-day", "the most that --disk may write in a day (default no limit)")
	f.Lookup("disk").DefValue, f.Lookup("disk-writes-per-day").DefValue = "", ""
	f.Var(&config.MaxValue, "max-value", "the largest value, if --memory allows it")
	f.IntVar(&config.MaxConnections, "max-connections", config.MaxConnections, "the most connections, if --memory allows them")
	f.StringVar(&config.PasswordFile, "password-file", "", "require the password in this `file`")
	f.StringVar(&config.TLSCert, "tls-cert", "", "serve TLS with the certificate in this PEM `file`")
	f.StringVar(&config.TLSKey, "tls-key", "", "the PEM `file` of the certificate's key")
	f.StringVar(&config.TLSClientCA, "tls-client-ca", "", "require client certificates signed by a CA in this PEM `file`")
	f.BoolVar(&config.Unprotected, "unprotected", false, "allow listening beyond loopback with no password and no TLS")
	return cmd
}
