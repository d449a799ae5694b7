package sandbox

import (
	"cmp"
	"context"
	"io"
	"strings"

	"github.com/glovebox/glovebox/internal/guest"
	"github.com/glovebox/glovebox/internal/spec"
)

// Attributes are all of a file's extended attributes whose names begin with Prefix, by the rest of those names.
type Attributes struct {
	// Prefix begins with "user.", since the others need privileges.
	Prefix string
	Values map[string]string
}

// maxAttributes is about what ext4 can hold for one file.
const maxAttributes = 4000

func (a Attributes) check() error {
	if !strings.HasPrefix(a.Prefix, "user.") || len(a.Prefix) > guest.MaxName {
		return spec.Invalid("attributes", "the prefix %.100q is too long, or does not begin with user.", a.Prefix)
	}
	total := 0
	for name, value := range a.Values {
		if name == "" || len(a.Prefix+name) > guest.MaxName || strings.ContainsRune(a.Prefix+name, 0) {
			return spec.Invalid("attributes", "the name %.100q is not 1 to %d bytes, or holds NUL", name, guest.MaxName-len(a.Prefix))
		} else if total += len(a.Prefix) + len(name) + len(value); total > maxAttributes {
			return spec.Invalid("attributes", "they hold more than %d bytes", maxAttributes)
		}
	}
	return nil
}

// Overwrite is WriteFile as a program does it: it follows links, and a file that is there keeps its mode and its other
// names, but is left cut short by a failure half way. A new one gets 0644. Attributes need a filesystem that has them.
func (s *Sandbox) Overwrite(ctx context.Context, name string, size int64, content io.Reader, attributes Attributes) error {
	if err := cmp.Or(checkPath("path", name), checkInputSize(size, s.policy.Limits.Input), attributes.check()); err != nil {
		return err
	}
	// A link from /tmp to the disk is caught as the code's own writes are.
	if !strings.HasPrefix(name, spec.Tmp+"/") {
		if err := s.disk.admit(size); err != nil {
			return err
		}
	}
	return s.use(func() error {
		start := func() *guest.Upload { return s.session.Overwrite(attributes.Prefix, attributes.Values) }
		return fileError(name, s.commit(ctx, start, func(up *guest.Upload) error {
			return up.Add(guest.Entry{Kind: guest.File, Name: s.inWorkspace(name), Mode: 0o644, Size: size}, content)
		}))
	})
}

// Carry is Move between any two of the writable folders. Where it must, it copies and then removes, as mv does.
func (s *Sandbox) Carry(ctx context.Context, from, to string) error {
	if err := cmp.Or(checkPath("path", to), s.checkNotTop(from), s.checkNotTop(to)); err != nil {
		return err
	}
	if err := s.disk.admit(0); err != nil {
		return err
	}
	full := s.disk.untilFull()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(full, cancel)()
	err := s.change(ctx, from, func(at string) guest.Change { return s.session.Carry(at, s.inWorkspace(to)) })
	if err != nil && full.Err() != nil {
		return context.Cause(full)
	}
	return err
}
