package sandbox

import "errors"

// Errors of a kept sandbox.
var (
	ErrBusy = errors.New("the sandbox is serving another call")
	ErrGone = errors.New("the sandbox has ended, and its variables and files with it")
)
