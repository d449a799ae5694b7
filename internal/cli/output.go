package cli

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/glovebox/glovebox/internal/bytesize"
	"github.com/glovebox/glovebox/internal/cli/filecopy"
	"github.com/glovebox/glovebox/sandbox"
)

// outputs returns a result's files, links and empty folders, and its raster displays, as figure-N.png or .jpg.
func outputs(result *sandbox.Result) []sandbox.File {
	files, number := slices.Concat(result.Files, result.Entries), 0
	for _, display := range result.Displays {
		encoded, extension := display["image/png"], "png"
		if encoded == "" {
			encoded, extension = display["image/jpeg"], "jpg"
		}
		content, err := base64.StdEncoding.DecodeString(encoded)
		if err != nil || len(content) == 0 {
			continue
		}
		name := ""
		for name == "" || slices.ContainsFunc(files, func(f sandbox.File) bool { return f.Path == name }) {
			number++
			name = fmt.Sprintf("figure-%d.%s", number, extension)
		}
		files = append(files, sandbox.File{Path: name, Content: content})
	}
	return files
}

// openOut makes the folder that --out names, before the run, so that a bad one loses nothing.
func openOut(dir string) (*os.Root, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, fmt.Errorf("--out: %w", err)
	}
	return os.OpenRoot(dir)
}

// save writes files below out and nowhere else, whatever links it holds.
func save(out *os.Root, files []sandbox.File) (failures error) {
	// Folders come first, since they may be private, and links last, so that nothing is written through a new one.
	failures = place(out, files, func(f sandbox.File) bool { return f.Folder })
	for _, file := range files {
		if file.Folder || file.Link != "" {
			continue
		}
		err := out.MkdirAll(path.Dir(file.Path), 0o755)
		if info, missing := out.Lstat(file.Path); missing == nil && !info.IsDir() {
			err = out.Remove(file.Path) // a link or a pipe is replaced, not written through
		} else if missing != nil && !errors.Is(missing, fs.ErrNotExist) {
			err = missing
		}
		if err == nil {
			err = writeOutput(out, file)
		}
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("--out: %w", err))
		}
	}
	return errors.Join(failures, place(out, files, func(f sandbox.File) bool { return f.Link != "" }))
}

func place(out *os.Root, files []sandbox.File, chosen func(sandbox.File) bool) error {
	entries := slices.DeleteFunc(slices.Clone(files), func(f sandbox.File) bool { return !chosen(f) })
	if err := filecopy.Place(out, entries, func(name, why string) { note("left out %s: %s", name, why) }); err != nil {
		return fmt.Errorf("--out: %w", err)
	}
	return nil
}

// writeOutput leaves the whole file or none, so that a part cannot be taken for the result.
func writeOutput(out *os.Root, file sandbox.File) error {
	content, err := file.Reader()
	if err != nil {
		return fmt.Errorf("%s: %w", file.Path, err)
	}
	defer content.Close()
	target, err := out.OpenFile(file.Path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, file.Permissions())
	if err != nil {
		return err
	}
	_, err = io.Copy(target, content)
	if err = cmp.Or(err, target.Close()); err != nil {
		return errors.Join(err, out.Remove(file.Path))
	}
	return nil
}

// crashes names Linux's signals for which a shell would have printed something.
var crashes = map[int]string{4: "an illegal instruction", 6: "an abort", 7: "a bus error", 11: "a segmentation fault", 31: "a forbidden system call"}

// explain says on stderr what the code's own output does not: above all which limit it hit, and the flag that raises it.
func explain(result *sandbox.Result, limits sandbox.Limits) {
	if result.Status == sandbox.StatusInstallFailed {
		out, done := shield(os.Stderr)
		fmt.Fprint(out, result.Install.Log)
		done()
		note("the packages could not be installed, so the code did not run")
	}
	if result.Error != nil && result.Error.Traceback == "" {
		note("%s", result.Error.Message)
	}
	if name := crashes[result.ExitCode-128]; name != "" && result.Status == sandbox.StatusError && result.Stderr == "" {
		note("the program ended with status %d, which is what %s gives", result.ExitCode, name)
	}
	explainReach(result)
	for _, warning := range result.Warnings {
		note("%s", warning)
	}
	for _, limit := range result.LimitsReached {
		switch limit {
		case "timeout":
			note("the run was stopped after %s; raise the limit with --timeout", limits.Timeout)
		case "memory":
			note("the run was stopped at %s of memory; raise the limit with --memory", bytesize.Format(limits.Memory))
		case "processes":
			note("the run hit its limit of %d processes and threads; raise it with --pids", limits.Processes)
		case "scratch":
			note("the run filled its %s of scratch space; raise the limit with --scratch", bytesize.Format(limits.Scratch))
		case "output":
			note("outputs may hold %s; raise the limit with --scratch", bytesize.Format(limits.Output))
		case "output_files":
			note("a run may return %d files; raise the limit with --max-files", limits.OutputFiles)
		}
	}
}
