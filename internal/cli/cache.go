package cli

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/glovebox/glovebox/internal/bytesize"
	"github.com/glovebox/glovebox/internal/engine/microvm"
	"github.com/glovebox/glovebox/internal/rootfs/deps"
	"github.com/glovebox/glovebox/internal/service/changes"
)

func cacheCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "cache", Short: "List and prune installed packages, and prune the caches of projects"}
	cmd.AddCommand(cacheListCommand(a), cachePruneCommand(a))
	return cmd
}

func cacheListCommand(a *app) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "list", Short: "List the sealed layers of packages, most recently used first", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			cfg, err := a.config()
			if err != nil {
				return err
			}
			layers := deps.List(cfg.Home)
			if asJSON {
				return printJSON(layers)
			}
			return printLayers(layers)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON document")
	return cmd
}

func printLayers(layers []deps.Cached) error {
	if len(layers) == 0 {
		note("the cache is empty")
		return nil
	}
	rows := [][]string{{"LAYER", "SIZE", "LAST USED", "REQUIREMENTS", "INSTALLED"}}
	for _, layer := range layers {
		var pins []string
		for _, installed := range layer.Packages {
			pins = append(pins, installed.Name+"=="+installed.Version)
		}
		rows = append(rows, []string{layer.Digest[:12], bytesize.Format(layer.Bytes), when(layer.Used), firstFew(layer.Requirements, " "), firstFew(pins, " ")})
	}
	return printTable(rows)
}

func firstFew(names []string, separator string) string {
	const shown = 4
	if len(names) > shown {
		names = append(names[:shown:shown], fmt.Sprintf("and %d more", len(names)-shown))
	}
	return strings.Join(names, separator)
}

func cachePruneCommand(a *app) *cobra.Command {
	var asJSON bool
	var idle time.Duration
	cmd := &cobra.Command{
		Use: "prune", Short: "Remove the layers, the caches of projects and the microvm engine's copies that no run needs", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			cfg, err := a.config()
			if err != nil {
				return err
			}
			pruned, err := deps.Prune(cfg.Home, cfg.IndexSettings(), idle)
			projects, failure := changes.New(changes.Options{Home: cfg.Home}).PruneCaches(idle)
			if projects > 0 {
				note("caches of projects removed: %d", projects)
			}
			if devices, size := microvm.Prune(cfg.Home, idle); devices > 0 {
				note("read-only devices of the microvm engine removed: %d (%s)", devices, bytesize.Format(size))
			}
			switch err = cmp.Or(err, failure); {
			case err != nil:
				return fmt.Errorf("prune the cache: %w", err)
			case asJSON:
				return printJSON(pruned)
			}
			fmt.Printf("layers removed: %d (%s); in use, and kept: %d\n", pruned.Removed, bytesize.Format(pruned.Bytes), pruned.InUse)
			return nil
		},
	}
	cmd.Flags().DurationVar(&idle, "unused-for", 0, "keep those that were used within this time, such as 168h")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON document")
	return cmd
}
