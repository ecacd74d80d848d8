package camera

import (
	"context"
	"net"
	"os"
	"time"

	"github.com/tare/tare/internal/camera/backoff"
	"github.com/tare/tare/internal/camera/video"
)

// notifier speaks systemd's sd_notify protocol. Without systemd it does nothing.
type notifier struct{ conn net.Conn }

func newNotifier(ctx context.Context) (n notifier) {
	if path := os.Getenv("NOTIFY_SOCKET"); path != "" {
		n.conn, _ = new(net.Dialer).DialContext(ctx, "unixgram", path) // systemd reports the silence
	}
	return n
}

func (n notifier) send(state string) {
	if n.conn != nil {
		_ = n.conn.SetWriteDeadline(time.Now().Add(time.Second))
		_, _ = n.conn.Write([]byte(state))
	}
}

// watch feeds the watchdog for as long as the writer goes round, and logs what
// has gone wrong. A missing camera or link is no reason for a restart.
func (r *Recorder) watch(ctx context.Context, written <-chan struct{}) {
	systemd := newNotifier(ctx)
	if systemd.conn != nil {
		defer systemd.conn.Close()
	}
	systemd.send("READY=1")
	defer systemd.send("STOPPING=1")
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	var beat, warned time.Time
	var unmet video.Settings
	var dropped, lost int64
	for {
		select {
		case <-ctx.Done():
			return
		case <-written:
			written = nil // only the uploader is left
		case <-ticker.C:
		}
		if now := r.writer.State().Heartbeat; now != beat || written == nil {
			beat = now
			systemd.send("WATCHDOG=1")
		}
		if c := r.cameraStatus(); c.Settled && c.Unmet != unmet && time.Since(warned) > time.Minute {
			if unmet = c.Unmet; unmet != (video.Settings{}) {
				warned = time.Now()
				r.config.Log.Warn("the camera does not send what was asked", "asked", unmet.String(), "got", c.Measured.String())
			}
		}
		if in := r.ingest.State(); (in.Drops.Total() > dropped || in.LostPackets > lost) && time.Since(warned) > time.Minute {
			dropped, lost, warned = in.Drops.Total(), in.LostPackets, time.Now()
			r.config.Log.Warn("frames were dropped", "total", dropped, "queue_full", in.Drops.QueueFull, "too_large", in.Drops.TooLarge, "lost_packets", lost)
		}
	}
}

// tidy finds the clips that were not announced, as when there is no socket.
func (r *Recorder) tidy(ctx context.Context) {
	for r.store.Trim(); backoff.Sleep(ctx, 30*time.Second); r.store.Trim() {
		if err := r.store.FindClips(); err != nil {
			r.config.Log.Error("cannot list the clips", "error", err)
		}
	}
}
