package probe

import "os"

// leakDescriptor has nothing to leak to: on Windows a sandbox is never our child.
func leakDescriptor(path string) (*os.File, error) { return os.Open(path) }
