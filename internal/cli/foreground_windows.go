package cli

func inBackground() bool { return false }
