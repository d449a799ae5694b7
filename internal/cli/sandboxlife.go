package cli

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/glovebox/glovebox/internal/bytesize"
	"github.com/glovebox/glovebox/internal/cli/remote"
	"github.com/glovebox/glovebox/internal/record/store"
)

func (g *sandboxGroup) create() *cobra.Command {
	var (
		in struct {
			Profile      string            `json:"profile,omitempty"`
			Persistent   bool              `json:"persistent,omitempty"`
			From         string            `json:"from,omitempty"`
			Metadata     map[string]string `json:"metadata,omitempty"`
			Env          map[string]string `json:"env,omitempty"`
			Requirements []string          `json:"requirements,omitempty"`
			Allow        []string          `json:"allow,omitempty"`
			Ask          []string          `json:"ask,omitempty"`
			Deny         []string          `json:"deny,omitempty"`
			Limits       remote.Limits     `json:"limits,omitzero"`
		}
		policy        policyFlags
		metadata, env []string
	)
	cmd := &cobra.Command{
		Use: "create", Short: "Create a sandbox, and print its ID", Args: exactly(0),
		Long: "Create a sandbox, and print its ID. The flags can tighten the profile, and never loosen it.",
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if in.Env, err = parseEnv(env); err != nil {
				return err
			}
			if in.Metadata, err = parseEnv(metadata); err != nil {
				return errors.New("--metadata: write KEY=VALUE")
			}
			if in.Requirements, err = policy.requirements(); err != nil {
				return err
			}
			in.Limits.TimeoutMS, in.Limits.Memory, in.Limits.Scratch = milliseconds(policy.timeout), int64(policy.memory), int64(policy.scratch)
			return callAndPrint(cmd.Context(), g, http.MethodPost, "/v1/sandboxes", in, printID)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.BoolVar(&in.Persistent, "persistent", false, "keep the workspace and the home on disk, so that they outlast a stop")
	flags.StringVar(&in.From, "from", "", "start with the files of this `snapshot`")
	flags.StringVar(&in.Profile, "profile", "", "the `name` of one of the server's profiles (default: the token's first)")
	flags.StringArrayVar(&metadata, "metadata", nil, "label the sandbox with `KEY=VALUE`")
	flags.StringArrayVar(&env, "env", nil, "set `NAME=VALUE` for every command")
	flags.StringArrayVar(&policy.with, "with", nil, "install a Python `package` first")
	flags.StringArrayVarP(&policy.requirementFiles, "requirements", "r", nil, "install what a requirements `file` lists")
	flags.StringArrayVar(&in.Allow, "allow", nil, "of the profile's hosts, allow only each host or `rule` that is named")
	flags.StringArrayVar(&in.Ask, "ask", nil, "have the requests of a `rule` wait for a person")
	flags.StringArrayVar(&in.Deny, "deny", nil, "never send the requests of a `rule`")
	flags.DurationVar(&policy.timeout, "timeout", 0, "the limit on each command's time")
	flags.Var(&policy.memory, "memory", "the limit on memory, such as 256m")
	flags.Float64Var(&in.Limits.CPUs, "cpus", 0, "the limit on CPUs, such as 0.5")
	flags.IntVar(&in.Limits.Processes, "pids", 0, "the limit on processes and threads")
	flags.Var(&policy.scratch, "scratch", "the limit on writable space in memory")
	return g.withJSON(cmd)
}

// milliseconds rounds away from zero, which in a request would mean the default.
func milliseconds(d time.Duration) int64 {
	if d < 0 {
		return -1
	}
	return (d + time.Millisecond - 1).Milliseconds()
}

func (g *sandboxGroup) list() *cobra.Command {
	var metadata []string
	var state, profile string
	cmd := &cobra.Command{
		Use: "list", Short: "List your sandboxes", Args: exactly(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			query := url.Values{"metadata": metadata, "state": {state}, "profile": {profile}}
			maps.DeleteFunc(query, func(_ string, values []string) bool { return slices.Equal(values, []string{""}) })
			return callAndPrint(cmd.Context(), g, http.MethodGet, "/v1/sandboxes?"+query.Encode(), nil, func(all struct{ Sandboxes []store.Sandbox }) error {
				rows := [][]string{{"ID", "STATE", "PROFILE", "DISK", "CREATED", "EXPIRES", "METADATA"}}
				for _, b := range all.Sandboxes {
					rows = append(rows, []string{b.ID, b.State, b.Profile, diskOf(b), when(b.CreatedAt), when(b.ExpiresAt), metadataOf(b)})
				}
				return printTable(rows)
			})
		},
	}
	cmd.Flags().StringArrayVar(&metadata, "metadata", nil, "only those labelled `KEY=VALUE`")
	cmd.Flags().StringVar(&state, "state", "", "only those in this `state`: running, paused or stopped")
	cmd.Flags().StringVar(&profile, "profile", "", "only those of the profile with this `name`")
	return g.withJSON(cmd)
}

func diskOf(b store.Sandbox) string {
	if b.Disk == nil {
		return "-"
	}
	return bytesize.Format(b.Disk.Bytes) + " of " + bytesize.Format(b.Disk.MaxBytes)
}

func metadataOf(b store.Sandbox) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(b.Metadata)) {
		pairs = append(pairs, key+"="+b.Metadata[key])
	}
	return strings.Join(pairs, " ")
}

func (g *sandboxGroup) show() *cobra.Command {
	return g.withJSON(&cobra.Command{
		Use: "show ID", Short: "Show a sandbox and its latest commands", Args: onSandbox(exactly(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			return callAndPrint(cmd.Context(), g, http.MethodGet, sandboxPath(args[0]), nil, func(b store.Sandbox) error {
				state := b.State
				if b.Status == store.SandboxEnded {
					state = "ended: " + b.Reason
				}
				rows := slices.DeleteFunc([][]string{
					{"id", b.ID}, {"state", state}, {"profile", b.Profile}, {"persistent", fmt.Sprint(b.Persistent)}, {"disk", diskOf(b)},
					{"from", b.From}, {"metadata", metadataOf(b)}, {"created", when(b.CreatedAt)}, {"expires", when(b.ExpiresAt)},
				}, func(row []string) bool { return row[1] == "" })
				if err := printTable(rows); err != nil {
					return err
				}
				return callAndPrint(cmd.Context(), g, http.MethodGet, sandboxPath(b.ID)+"/commands", nil, printCommands)
			})
		},
	})
}

// change is a command that posts to the route of its name.
func (g *sandboxGroup) change(name, short string) *cobra.Command {
	return g.withJSON(&cobra.Command{
		Use: name + " ID", Short: short, Args: onSandbox(exactly(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			return callAndPrint(cmd.Context(), g, http.MethodPost, sandboxPath(args[0])+"/"+name, nil, func(b store.Sandbox) error { return printLine(b.State) })
		},
	})
}

func (g *sandboxGroup) extend() *cobra.Command {
	return g.withJSON(&cobra.Command{
		Use: "extend ID DURATION", Short: "Keep a sandbox from idling or expiring for this long", Args: onSandbox(exactly(2)),
		RunE: func(cmd *cobra.Command, args []string) error {
			life, err := time.ParseDuration(args[1])
			if err != nil {
				return fmt.Errorf("%q is not a duration with its unit, such as 30m or 8h", args[1])
			}
			return callAndPrint(cmd.Context(), g, http.MethodPost, sandboxPath(args[0])+"/extend", map[string]int64{"ttl_ms": milliseconds(life)},
				func(b store.Sandbox) error { return printLine("expires " + when(b.ExpiresAt)) })
		},
	})
}

func (g *sandboxGroup) delete() *cobra.Command {
	return &cobra.Command{
		Use: "delete ID...", Short: "Delete sandboxes with their files, or snapshots", Args: atLeast(1),
		RunE: func(cmd *cobra.Command, ids []string) (failures error) {
			for _, id := range ids {
				path, err := sandboxPath(id), checkSandboxID(id)
				if store.IsID("snap", id) {
					path, err = "/v1/snapshots/"+id, nil
				}
				if err == nil {
					err = g.client.Call(cmd.Context(), http.MethodDelete, path, nil, nil)
				}
				failures = errors.Join(failures, err)
			}
			return failures
		},
	}
}

func (g *sandboxGroup) snapshot() *cobra.Command {
	return g.withJSON(&cobra.Command{
		Use: "snapshot ID", Short: "Keep a copy of a sandbox's files, and print its ID", Args: onSandbox(exactly(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			return callAndPrint(cmd.Context(), g, http.MethodPost, sandboxPath(args[0])+"/snapshots", nil, printID)
		},
	})
}

func (g *sandboxGroup) snapshots() *cobra.Command {
	return g.withJSON(&cobra.Command{
		Use: "snapshots", Short: "List your snapshots", Args: exactly(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return callAndPrint(cmd.Context(), g, http.MethodGet, "/v1/snapshots", nil, func(all struct{ Snapshots []store.Snapshot }) error {
				rows := [][]string{{"ID", "SANDBOX", "SIZE", "CREATED"}}
				for _, s := range all.Snapshots {
					rows = append(rows, []string{s.ID, s.Sandbox, bytesize.Format(s.Size), when(s.CreatedAt)})
				}
				return printTable(rows)
			})
		},
	})
}
