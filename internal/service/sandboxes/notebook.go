package sandboxes

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

// maxNotebooks bounds the notebooks of one sandbox, each of which can have a process and five streams.
const maxNotebooks = 32

// Notebook names a sandbox.Notebook. It lasts until it is removed, or its sandbox stops.
type Notebook struct{ Name, Language, Dir string }

type notebook struct {
	Notebook
	box *sandbox.Notebook
	// turn is full while a cell runs, and guards cells and removed. Go serves those who wait for it in order.
	turn    chan struct{}
	cells   int
	removed bool

	mu sync.Mutex
	// era ends with each restart, and with it the cells that run or wait.
	era    context.Context
	endEra context.CancelFunc
}

// Notebooks lists the sandbox's notebooks, oldest first.
func (l *Lease) Notebooks() (all []Notebook) {
	l.instance.mu.Lock()
	defer l.instance.mu.Unlock()
	for _, n := range l.instance.notebooks {
		all = append(all, n.Notebook)
	}
	return all
}

// AddNotebook adds one, unless there is one of that name. Its interpreter starts with its first cell.
func (l *Lease) AddNotebook(asked Notebook) error {
	k := l.instance
	k.mu.Lock()
	defer k.mu.Unlock()
	if slices.ContainsFunc(k.notebooks, func(n *notebook) bool { return n.Name == asked.Name }) {
		return nil
	} else if len(k.notebooks) >= maxNotebooks {
		return fmt.Errorf("%w: sandbox %s has %d interpreters, the most that one can have, so remove one", runs.ErrConflict, k.record.ID, maxNotebooks)
	}
	box, err := l.Kept.NewNotebook(asked.Language, asked.Dir)
	if err == nil {
		n := &notebook{Notebook: asked, box: box, turn: make(chan struct{}, 1)}
		n.era, n.endEra = context.WithCancel(context.Background())
		k.notebooks = append(k.notebooks, n)
	}
	return err
}

func (l *Lease) notebook(name string) (*notebook, error) {
	l.instance.mu.Lock()
	defer l.instance.mu.Unlock()
	for _, n := range l.instance.notebooks {
		if n.Name == name {
			return n, nil
		}
	}
	return nil, noNotebook(name)
}

func noNotebook(name string) error {
	return fmt.Errorf("%w: the sandbox has no interpreter %.100q", store.ErrNotFound, name)
}

// RestartNotebook cancels a notebook's cells, and kills its interpreter with all that it has started.
func (l *Lease) RestartNotebook(name string) error { return l.reset(name, false) }

// RemoveNotebook is RestartNotebook, and forgets the notebook.
func (l *Lease) RemoveNotebook(name string) error { return l.reset(name, true) }

func (l *Lease) reset(name string, remove bool) error {
	n, err := l.notebook(name)
	if err != nil {
		return err
	}
	n.mu.Lock() // which holds back the cells that come from now on
	defer n.mu.Unlock()
	n.endEra()
	n.era, n.endEra = context.WithCancel(context.Background())
	n.turn <- struct{}{}
	defer func() { <-n.turn }()
	if err := n.box.Reset(); err != nil {
		return l.Explain(err)
	}
	if n.cells = 0; remove {
		n.removed = true
		l.instance.mu.Lock()
		defer l.instance.mu.Unlock()
		l.instance.notebooks = slices.DeleteFunc(l.instance.notebooks, func(other *notebook) bool { return other == n })
	}
	return nil
}

// Cell is a piece of code for a notebook. Of the request, what sandbox.Notebook.Run takes counts.
type Cell struct {
	runs.Request
	// Accepted is called once the request has been checked, before it waits for its turn.
	Accepted func()
	// Begun is called when its turn has come, with its number in the notebook.
	Begun func(number int)
}

// RunCell runs a cell when the notebook's earlier ones have ended, and records it as a run.
// If the sandbox ends meanwhile, it returns once that is in the record.
func (l *Lease) RunCell(ctx context.Context, name string, cell Cell) (*store.Run, error) {
	n, err := l.notebook(name)
	if err != nil {
		return nil, err
	} else if err := n.box.CheckEnv(cell.Env); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	n.mu.Lock()
	defer context.AfterFunc(n.era, cancel)()
	n.mu.Unlock()

	k := l.instance
	cell.Language = n.Language
	run, err := l.service.runs.RunIn(ctx, l.caller, cell.Request, k.shared, func(ctx context.Context, execute func(runs.RunFunc) (*store.Run, error)) (*store.Run, error) {
		cell.Accepted()
		select {
		case n.turn <- struct{}{}:
			defer func() { <-n.turn }()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if n.removed {
			return nil, noNotebook(name)
		}
		n.cells++
		cell.Begun(n.cells)
		return execute(func(ctx context.Context, req sandbox.Request) (*sandbox.Result, error) {
			return l.runInNotebook(ctx, n, req)
		})
	})
	if l.Kept.Err() != nil {
		<-k.done
	}
	return run, l.Explain(err)
}

// runInNotebook takes a place among the sandboxes that run code only until the cell starts, since
// compiling and installing have sandboxes of their own. From then on a cell is like a command.
func (l *Lease) runInNotebook(ctx context.Context, n *notebook, req sandbox.Request) (*sandbox.Result, error) {
	leave, err := l.service.takePlace(ctx, l.instance.record.Caller)
	if err != nil {
		return nil, err
	}
	leave, onPhase := sync.OnceFunc(leave), req.OnPhase
	defer leave()
	req.OnPhase = func(phase sandbox.Phase) {
		if phase == sandbox.PhaseExecute {
			leave()
		}
		if onPhase != nil {
			onPhase(phase)
		}
	}
	result, err := n.box.Run(ctx, req)
	if result != nil {
		result.Warnings = slices.Concat(l.Warnings, result.Warnings, l.diskWarnings())
	}
	return result, err
}
