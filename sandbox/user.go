package sandbox

import (
	"fmt"
	"regexp"
	"slices"
	"sync"

	"github.com/glovebox/glovebox/internal/rootfs/image"
	"github.com/glovebox/glovebox/internal/spec"
)

var userName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[a-z][a-z0-9_-]{0,31}$`) })

func (req *Request) checkUser() error {
	home := spec.HomeOf(req.User)
	switch {
	case req.User == "":
		return nil
	case !userName().MatchString(req.User) || slices.Contains([]string{"root", "nobody", "nogroup"}, req.User):
		return spec.Invalid("user", "%.40q is taken, or is not a lower-case letter and up to 31 more, digits, _ and -", req.User)
	case req.Project != nil:
		return spec.Invalid("user", "a project's folder is for the user %s", spec.User)
	case slices.ContainsFunc(req.Policy.Mounts, func(m Mount) bool { return m.Path == home }):
		return spec.Invalid("mounts", "%s would cover the home; name another place, as in PATH:/mnt/data", home)
	}
	return nil
}

// nameUser puts a request's User in the image's /etc. Docker shows that folder as the image has it.
func (r *Runner) nameUser(launch *launchSpec, policy Policy) (err error) {
	if box := &launch.box; box.User != "" && policy.EngineName() != Docker {
		if box.Image, err = image.WithUser(box.Image, box.User, r.config.Home); err != nil {
			return fmt.Errorf("add the user %s to the image: %w", box.User, err)
		}
	}
	return nil
}

// Home is the folder of the sandbox's user: /home/sandbox, unless the request named another User.
func (s *Sandbox) Home() string { return spec.HomeOf(s.launch.box.User) }
