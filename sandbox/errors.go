package sandbox

import "errors"

// Errors of a live or a kept sandbox.
var (
	ErrBusy   = errors.New("the sandbox is serving another call")
	ErrGone   = errors.New("the sandbox has ended, and its variables and files with it")
	ErrPaused = errors.New("the sandbox is paused")
)

// Why a sandbox ended, or never started.
var (
	errRunnerClosed    = errors.New("the runner is closed")
	errNoMemory        = errors.New("the sandbox ran out of memory before the code started")
	errNoAnswer        = errors.New("the sandbox stopped answering")
	errJobUnread       = errors.New("an interpreter did not read its code")
	errInterpreterDied = errors.New("an interpreter died")
)
