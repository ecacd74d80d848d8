package sys

import "time"

// CPUTime returns the user and system time of this process, together.
func CPUTime() time.Duration {
	user, system := CPUTimes()
	return user + system
}
