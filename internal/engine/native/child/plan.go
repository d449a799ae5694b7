//go:build linux

// Package child is the native engine's far side: the steps that a new process
// takes, inside fresh namespaces, between the fork and the init.
//
// The binary starts itself again, and this package's init function takes over.
// Go initialises a package as soon as its imports are ready, so importing only
// syscall puts it ahead of the libraries that the rest of the binary links,
// which would cost each sandbox milliseconds.
package child

// Marker is the first variable of the child's environment.
const Marker = "GLOVEBOX_SANDBOX_CHILD=1"

// PlanFD is the descriptor on which the child reads its Plan.
const PlanFD = 3

// Plan is all that the child is told. Lists of pairs are flat.
type Plan struct {
	// Folders are made in the new root, parents first.
	Folders []string
	Binds   []string // path inside, source on the host
	Links   []string // path inside, target
	Files   []string // path inside, content
	// Scratch holds the options of the one writable tmpfs, then the folders that share it.
	Scratch  []string
	Hostname []string
	// Filter holds the seccomp program, as the kernel takes it.
	Filter []string
	// Programs are tried in turn, with Argv and Env.
	Programs, Argv, Env []string
}

func (p *Plan) lists() []*[]string {
	return []*[]string{&p.Folders, &p.Binds, &p.Links, &p.Files, &p.Scratch, &p.Hostname, &p.Filter, &p.Programs, &p.Argv, &p.Env}
}

// Encode gives each list its count, and each string its length.
func (p *Plan) Encode() []byte {
	var data []byte
	number := func(n int) { data = append(data, byte(n>>24), byte(n>>16), byte(n>>8), byte(n)) }
	for _, list := range p.lists() {
		number(len(*list))
		for _, item := range *list {
			number(len(item))
			data = append(data, item...)
		}
	}
	return data
}

func decode(data string) *Plan {
	take := func(n int) (taken string) {
		taken, data = data[:n], data[n:]
		return taken
	}
	number := func() int {
		b := take(4)
		return int(b[0])<<24 | int(b[1])<<16 | int(b[2])<<8 | int(b[3])
	}
	p := &Plan{}
	for _, list := range p.lists() {
		for range number() {
			*list = append(*list, take(number()))
		}
	}
	return p
}
