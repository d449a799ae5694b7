package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set by the linker in a packaged build.
var version string

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			build, _ := debug.ReadBuildInfo()
			name := cmp.Or(version, cmp.Or(build, &debug.BuildInfo{}).Main.Version, "(devel)")
			_, err := fmt.Printf("glovebox %s %s %s/%s\n", name, runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return err
		},
	}
}
