package spec

// Terminal asks for a pseudo-terminal as a command's standard streams.
type Terminal struct {
	WindowSize
	// SeparateStderr gives the command a pipe for its standard error.
	SeparateStderr bool `json:"separate_stderr,omitempty"`
}

// WindowSize is the size of a terminal, in characters.
type WindowSize struct {
	Rows    uint16 `json:"rows"`
	Columns uint16 `json:"columns"`
}
