// Package bytesize words a count of bytes the same way in every message.
package bytesize

import "github.com/docker/go-units"

// Format gives a size such as 512MiB, which flags and the configuration accept too.
func Format(bytes int64) string { return units.BytesSize(float64(bytes)) }
