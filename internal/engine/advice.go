package engine

// Advice is something that a host lacks, and the commands that supply it.
type Advice struct {
	Lack     string
	Commands string
}
