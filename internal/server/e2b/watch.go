package e2b

import (
	"context"
	"crypto/rand"
	"net/http"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/glovebox/glovebox/internal/service/sandboxes"
	"github.com/glovebox/glovebox/sandbox"
)

const (
	// watchKeepAlive is shorter than any interval that the SDKs ask for, and shows that a client has gone.
	watchKeepAlive = 20 * time.Second
	// watcherExpiry is how long a polled watcher lasts without a poll. Nothing else tells that its client has gone.
	watcherExpiry = 10 * time.Minute
)

func (s *server) watchRoutes() {
	polled := &polledWatchers{server: s, expiry: watcherExpiry}
	serverStream(s, "/filesystem.Filesystem/WatchDir", s.watchDir)
	unary(s, "/filesystem.Filesystem/CreateWatcher", polled.create)
	unary(s, "/filesystem.Filesystem/GetWatcherEvents", polled.events)
	unary(s, "/filesystem.Filesystem/RemoveWatcher", polled.remove)
}

type watchRequest struct {
	Path         string `json:"path"`
	Recursive    bool   `json:"recursive"`
	IncludeEntry bool   `json:"includeEntry"`
	// AllowNetworkMounts lifts a refusal that Glovebox does not make.
	AllowNetworkMounts bool `json:"allowNetworkMounts"`
}

type fileEvent struct {
	Name  string     `json:"name"`
	Type  string     `json:"type"`
	Entry *fileEntry `json:"entry,omitempty"`
}

// folderWatcher knows the absolute path of its folder.
type folderWatcher struct {
	*sandboxes.Watcher
	folder string
}

func (s *server) watchFolder(ctx context.Context, in *watchRequest) (w folderWatcher, err error) {
	options := sandbox.WatchOptions{Recursive: in.Recursive}
	if in.IncludeEntry {
		options.Prefix = metadataPrefix
	}
	err = s.withFiles(ctx, in.Path, func(files *sandboxes.Files, at string) (err error) {
		w.folder = at
		w.Watcher, err = files.Watch(ctx, at, options)
		return err
	})
	return w, err
}

func (w folderWatcher) translate(event sandbox.FileEvent) *fileEvent {
	out := &fileEvent{Name: event.Name, Type: "EVENT_TYPE_" + map[sandbox.FileEventKind]string{
		sandbox.FileCreated: "CREATE", sandbox.FileWritten: "WRITE", sandbox.FileRemoved: "REMOVE", sandbox.FileRenamed: "RENAME", sandbox.FileTouched: "CHMOD",
	}[event.Kind]}
	if event.Details != nil {
		out.Entry = fileEntryOf(w.folder, *event.Details)
	}
	return out
}

type watchMessage struct {
	Start      *struct{}  `json:"start,omitempty"`
	Filesystem *fileEvent `json:"filesystem,omitempty"`
	Keepalive  *struct{}  `json:"keepalive,omitempty"`
}

func (s *server) watchDir(ctx context.Context, in *watchRequest, out *connect.ServerStream[watchMessage]) error {
	w, err := s.watchFolder(ctx, in)
	if err != nil {
		return err
	}
	defer w.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	events, failed := make(chan sandbox.FileEvent), make(chan error, 1)
	go func() {
		for {
			event, err := w.Next(ctx)
			if err != nil {
				failed <- err
				return
			}
			select {
			case events <- event:
			case <-ctx.Done():
			}
		}
	}()
	for message := (watchMessage{Start: &struct{}{}}); ; {
		if err := out.Send(&message); err != nil {
			return err
		}
		select {
		case event := <-events:
			message = watchMessage{Filesystem: w.translate(event)}
		case <-time.After(watchKeepAlive):
			message = watchMessage{Keepalive: &struct{}{}}
		case err := <-failed:
			return err
		}
	}
}

// polledWatchers serve the clients that keep no stream open. Each sandbox bounds its own.
type polledWatchers struct {
	server *server
	expiry time.Duration
	// byKey maps a watcherKey to a *polledWatcher.
	byKey sync.Map
}

type watcherKey struct{ sandbox, id string }

type polledWatcher struct {
	folderWatcher
	// unused fires when it is time to remove the watcher.
	unused *time.Timer
	remove func()
}

type watcherID struct {
	WatcherID string `json:"watcherId"`
}

func (all *polledWatchers) create(ctx context.Context, in *watchRequest) (*watcherID, error) {
	w, err := all.server.watchFolder(ctx, in)
	if err != nil {
		return nil, err
	}
	_, id := target(ctx)
	key, removed := watcherKey{id, rand.Text()}, make(chan struct{})
	polled := &polledWatcher{w, time.NewTimer(all.expiry), sync.OnceFunc(func() {
		all.byKey.Delete(key)
		w.Close()
		close(removed)
	})}
	all.byKey.Store(key, polled)
	go func() {
		defer polled.remove()
		select {
		case <-polled.unused.C:
		case <-w.Gone():
		case <-removed:
		}
	}()
	return &watcherID{key.id}, nil
}

func (all *polledWatchers) find(ctx context.Context, in *watcherID) (*polledWatcher, error) {
	_, id := target(ctx)
	if found, known := all.byKey.Load(watcherKey{id, in.WatcherID}); known {
		return found.(*polledWatcher), nil
	}
	return nil, refuse(http.StatusNotFound, "there is no watcher %.40q; one ends when its sandbox stops, or after %s without a poll", in.WatcherID, all.expiry)
}

type watcherEvents struct {
	Events []*fileEvent `json:"events,omitempty"`
}

func (all *polledWatchers) events(ctx context.Context, in *watcherID) (*watcherEvents, error) {
	w, err := all.find(ctx, in)
	if err != nil {
		return nil, err
	}
	w.unused.Reset(all.expiry)
	events, err := w.Drain(ctx)
	out := &watcherEvents{}
	for _, event := range events {
		out.Events = append(out.Events, w.translate(event))
	}
	return out, err
}

func (all *polledWatchers) remove(ctx context.Context, in *watcherID) (*struct{}, error) {
	w, err := all.find(ctx, in)
	if err != nil {
		return nil, err
	}
	w.remove()
	return &struct{}{}, nil
}
