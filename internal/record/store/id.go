package store

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strings"
	"time"
)

// NewID returns prefix, an underscore and 32 hexadecimal digits. IDs sort by the
// time at which they were made, and 72 of their bits cannot be guessed.
func NewID(prefix string) string {
	var id [16]byte
	binary.BigEndian.PutUint64(id[:], uint64(time.Now().UnixMicro())<<8)
	rand.Read(id[7:])
	return prefix + "_" + hex.EncodeToString(id[:])
}

// IsID says whether a caller's text could be an ID from NewID. Other text need
// not be looked up, and PostgreSQL fails on some of it.
func IsID(prefix, text string) bool {
	digits, found := strings.CutPrefix(text, prefix+"_")
	return found && len(digits) == 32 && strings.Trim(digits, "0123456789abcdef") == ""
}

// firstID sorts before every ID that NewID made at or after a time.
func firstID(prefix string, at time.Time) string {
	return fmt.Sprintf("%s_%014x", prefix, min(max(at.UnixMicro(), 0), 1<<56-1))
}
