package docker

import "github.com/glovebox/glovebox/internal/engine/cgroup"

var localUsage = cgroup.UsageOf
