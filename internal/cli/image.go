package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/glovebox/glovebox/internal/engine/docker"
	"github.com/glovebox/glovebox/internal/rootfs/dockerimage"
	"github.com/glovebox/glovebox/internal/rootfs/image"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/internal/termsafe"
	"github.com/glovebox/glovebox/sandbox"
)

func imageCommand(a *app) *cobra.Command {
	var asJSON bool
	var policy sandbox.Policy
	withStore := func(run func(context.Context, *image.Store, []string) error) func(*cobra.Command, []string) error {
		return func(cmd *cobra.Command, args []string) error {
			cfg, err := a.config()
			if err != nil {
				return err
			}
			store := image.NewStore(cfg.Home)
			defer store.Close()
			store.Progress = progress()
			return run(cmd.Context(), store, args)
		}
	}

	pull := &cobra.Command{
		Use:   "pull [IMAGE]...",
		Short: "Fetch what a tag means now, or load an archive; with no name, refresh every stored image",
		RunE: withStore(func(ctx context.Context, store *image.Store, names []string) error {
			if err := spec.CheckEngine(policy); err != nil {
				return err
			} else if policy.EngineName() == sandbox.Docker {
				return pullIntoDaemon(ctx, store, names)
			}
			return pullIntoStore(ctx, store, names)
		}),
	}
	pull.Flags().StringVar(&policy.Engine, "engine", "", "the `name` of the engine that will use it; docker's images are its daemon's")

	list := &cobra.Command{
		Use: "list", Short: "Show the stored images", Args: cobra.NoArgs,
		RunE: withStore(func(_ context.Context, store *image.Store, _ []string) error {
			records, err := store.List()
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(records)
			}
			return printImages(records)
		}),
	}
	list.Flags().BoolVar(&asJSON, "json", false, "print one JSON document")

	remove := &cobra.Command{
		Use: "remove IMAGE...", Short: "Forget images, and free their space once nothing runs on them", Args: cobra.MinimumNArgs(1),
		RunE: withStore(func(_ context.Context, store *image.Store, names []string) (err error) {
			for _, name := range names {
				err = errors.Join(err, store.Remove(name))
			}
			return err
		}),
	}

	group := &cobra.Command{Use: "image", Short: "Pull, list and remove OCI images"}
	group.AddCommand(pull, list, remove)
	return group
}

// progress returns where a pull's progress is shown: on a terminal, or nowhere.
func progress() io.Writer {
	if isTerminal(os.Stderr) {
		return os.Stderr
	}
	return nil
}

func pullIntoStore(ctx context.Context, store *image.Store, names []string) error {
	if len(names) == 0 {
		records, err := store.List()
		if err != nil {
			return err
		}
		if len(records) == 0 {
			return errors.New("no image is stored yet; name one, as in `glovebox image pull " + docker.DefaultImage + "`")
		}
		for _, record := range records {
			names = append(names, record.Reference)
		}
	}
	return pullEach(names, func(name string) (image.Record, error) { return store.Pull(ctx, name) })
}

func pullIntoDaemon(ctx context.Context, store *image.Store, names []string) error {
	daemon, err := docker.Connect()
	if err != nil {
		return err
	}
	defer daemon.Close()
	if len(names) == 0 {
		names = []string{docker.DefaultImage}
	}
	return pullEach(names, func(name string) (image.Record, error) {
		_, record, err := dockerimage.Get(ctx, daemon, store, name, true)
		return record, err
	})
}

// pullEach goes on after a failure, so that one dead registry keeps no other image from its patches.
func pullEach(names []string, pull func(string) (image.Record, error)) (failed error) {
	for _, name := range names {
		record, err := pull(name)
		switch {
		case errors.Is(err, context.Canceled):
			return err
		case err != nil:
			note("%v", err)
			failed = exitCode(exitFailed)
		default:
			fmt.Println(termsafe.Line(record.Name()))
		}
	}
	return failed
}

func printImages(records []image.Record) error {
	ago := func(t time.Time) string {
		if t.Unix() <= 0 { // reproducible builds claim 1970
			return "unknown"
		}
		return units.HumanDuration(time.Since(t)) + " ago"
	}
	rows := [][]string{{"IMAGE", "DIGEST", "BUILT", "PULLED", "SIZE"}}
	for _, r := range records {
		rows = append(rows, []string{r.Reference, fmt.Sprintf("%.19s", r.Digest), ago(r.Created), ago(r.Pulled), units.HumanSize(float64(r.Size))})
	}
	return printTable(rows)
}
