package cli

func inBackground() bool { return false }

func stayAwake(func() bool) {}
