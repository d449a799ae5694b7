package config

import (
	"fmt"
	"time"

	"github.com/docker/go-units"
)

// Size is a count of bytes, written as 512m or 2g. It is also a flag's value.
type Size int64

// Set parses the text.
func (s *Size) Set(text string) error {
	n, err := units.RAMInBytes(text)
	if err != nil || n < 0 {
		return fmt.Errorf("%q is not a size, such as 512m or 2g", text)
	}
	*s = Size(n)
	return nil
}

// UnmarshalText is Set.
func (s *Size) UnmarshalText(text []byte) error { return s.Set(string(text)) }

// Type names the value in a flag's help.
func (*Size) Type() string { return "size" }

func (s Size) String() string { return fmt.Sprint(int64(s)) }

// Duration is written as 90s or 5m. It is a struct so that TOML cannot fill it with a bare number.
type Duration struct{ time.Duration }

// UnmarshalText parses the text.
func (d *Duration) UnmarshalText(text []byte) (err error) {
	if d.Duration, err = time.ParseDuration(string(text)); err != nil || d.Duration < 0 {
		return fmt.Errorf("%q is not a duration, such as \"90s\" or \"24h\"", text)
	}
	return nil
}
