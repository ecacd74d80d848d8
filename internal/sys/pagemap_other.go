//go:build !linux

package sys

import (
	"errors"
	"os"
)

// ScanResident needs Linux.
func ScanResident(*os.File, uint64, uint64, func(start, end uint64)) error {
	return errors.ErrUnsupported
}
