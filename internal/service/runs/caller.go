package runs

import (
	"cmp"
	"context"
	"os"

	"github.com/glovebox/glovebox/internal/record/store"
)

// Caller is who asks for a run.
type Caller = store.Caller

// Local is the user who started this process. Whoever can open the store is an admin.
func Local(entrance string) Caller {
	name := cmp.Or(os.Getenv("USER"), os.Getenv("USERNAME"), "local")
	return Caller{ID: "local", Name: name, Entrance: entrance, Role: store.RoleAdmin}
}

type callerKey struct{}

// WithCaller is how the server tells a handler whom it has authenticated.
func WithCaller(ctx context.Context, c Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, c)
}

// CallerOf returns the caller of WithCaller, or else one who may do nothing.
func CallerOf(ctx context.Context) Caller {
	c, _ := ctx.Value(callerKey{}).(Caller)
	return c
}
