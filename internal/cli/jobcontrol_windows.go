package cli

func inBackground() bool { return false }

func refuseSuspend(func() bool) {}
