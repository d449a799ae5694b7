package e2b

import (
	"encoding/json"
	"time"
)

// The messages of the service process.Process. Of the fields that exclude each other, one is set.

type processConfig struct {
	Cmd  string            `json:"cmd"`
	Args []string          `json:"args,omitempty"`
	Envs map[string]string `json:"envs,omitempty"`
	Cwd  string            `json:"cwd,omitempty"`
}

type terminalConfig struct {
	Size struct {
		Cols uint16 `json:"cols"`
		Rows uint16 `json:"rows"`
	} `json:"size"`
}

type startRequest struct {
	Process processConfig   `json:"process"`
	Pty     *terminalConfig `json:"pty"`
	Tag     string          `json:"tag"`
	// Stdin is true if it is left out.
	Stdin *bool `json:"stdin"`
	// timeout comes from a header.
	timeout time.Duration
}

type processInfo struct {
	Config processConfig `json:"config"`
	PID    int           `json:"pid"`
	Tag    string        `json:"tag,omitempty"`
}

type processList struct {
	Processes []processInfo `json:"processes"`
}

// processRequest names a process, and is the start of each request about one.
type processRequest struct {
	Process struct {
		PID *uint32 `json:"pid"`
		Tag string  `json:"tag"`
	} `json:"process"`
}

type updateRequest struct {
	processRequest
	Pty *terminalConfig `json:"pty"`
}

type signalRequest struct {
	processRequest
	// Signal is a name or a number.
	Signal json.RawMessage `json:"signal"`
}

type processInput struct {
	Stdin []byte `json:"stdin"`
	Pty   []byte `json:"pty"`
}

type inputRequest struct {
	processRequest
	Input processInput `json:"input"`
}

type inputEvent struct {
	Start *processRequest `json:"start"`
	Data  *struct {
		Input processInput `json:"input"`
	} `json:"data"`
	Keepalive *struct{} `json:"keepalive"`
}

type processResponse struct {
	Event processEvent `json:"event"`
}

type processEvent struct {
	Start     *processStart  `json:"start,omitempty"`
	Data      *processOutput `json:"data,omitempty"`
	End       *processEnd    `json:"end,omitempty"`
	Keepalive *struct{}      `json:"keepalive,omitempty"`
}

type processStart struct {
	PID int `json:"pid"`
}

type processOutput struct {
	Stdout []byte `json:"stdout,omitempty"`
	Stderr []byte `json:"stderr,omitempty"`
	Pty    []byte `json:"pty,omitempty"`
}

type processEnd struct {
	// ExitCode is -1, and Exited false, after a signal.
	ExitCode int    `json:"exitCode"`
	Exited   bool   `json:"exited"`
	Status   string `json:"status"`
	Error    string `json:"error,omitempty"`
}
