//go:build unix

package probe

import (
	"os"
	"syscall"
)

// leakDescriptor opens a file the way a careless parent would: without close-on-exec.
func leakDescriptor(path string) (*os.File, error) {
	fd, err := syscall.Open(path, syscall.O_RDONLY, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), path), nil
}
