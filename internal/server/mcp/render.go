package mcp

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"image"
	_ "image/jpeg" // the formats that asImage knows
	_ "image/png"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox/glovebox/internal/bytesize"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/modeltext"
	"github.com/glovebox/glovebox/sandbox"
)

// A model's API refuses the whole conversation over one image that is too large or broken.
const (
	maxImages    = 6
	maxImageSize = 3 << 20
	maxImageSide = 8000
	maxListed    = 100
)

// text makes a block of each part that is not empty.
func text(parts ...string) (content []sdk.Content) {
	for _, part := range parts {
		if part != "" {
			content = append(content, &sdk.TextContent{Text: part})
		}
	}
	return content
}

// maxText is the size to which modeltext.Cut brings a text.
var maxText = sandbox.Strict().Limits.Stdout

func answer(parts ...string) *sdk.CallToolResult { return &sdk.CallToolResult{Content: text(parts...)} }

func section(heading, body string) string {
	if body == "" {
		return ""
	}
	return heading + ":\n" + body
}

// render gives what the code printed, then its figures, and last, in a block of its own, what Glovebox says of the run.
func (t *tools) render(run *store.Run) *sdk.CallToolResult {
	if run.Open() {
		return &sdk.CallToolResult{Content: text(t.describePending(run))}
	}
	content := text(modeltext.Cut(modeltext.Printed(&run.Result)), section("stderr", modeltext.CutError(run.Stderr)))
	if run.Status == sandbox.StatusInstallFailed && run.Install != nil {
		content = append(content, text(section("installer", modeltext.CutError(run.Install.Log)))...)
	}
	images, more, err := figures(&run.Result)
	notes := t.notes(run)
	if err != nil {
		t.Log.Error("read an image", "run", run.ID, "error", err)
		notes = append(notes, "An image could not be read from the record; Glovebox's log has the cause.")
	}
	if more {
		notes = append(notes, fmt.Sprintf("Some images are not shown: the most is %d, of %s and %d pixels a side each.", maxImages, bytesize.Format(maxImageSize), maxImageSide))
	}
	content = slices.Concat(content, images, text(section("files", modeltext.CutError(listing(run.Files))), modeltext.CutError(t.deliver(run)), modeltext.CutError(strings.Join(notes, "\n"))))
	return &sdk.CallToolResult{Content: content, IsError: run.Status != sandbox.StatusOK}
}

// notes are what Glovebox says of any run that has ended.
func (t *tools) notes(run *store.Run) []string {
	return slices.Concat([]string{t.describeEnd(run)}, run.Warnings, modeltext.Network(&run.Result))
}

// whereToReview gives only the approval's page, which lets nobody decide without signing in.
func (t *tools) whereToReview(id string) string {
	if t.PublicURL != "" {
		return "at " + t.Approvals.Page(id)
	}
	return "with `glovebox approvals show " + id + "`"
}

func (t *tools) describePending(run *store.Run) string {
	answer := fmt.Sprintf("%s is %s, and has no result yet.", run.ID, run.Status)
	if run.Status == sandbox.StatusPending {
		answer += " Tell the user that a reviewer must decide on it, " + t.whereToReview(run.Approval) + "."
	}
	return answer + " Do not send the code again: call get_run for the result."
}

func (t *tools) describeEnd(run *store.Run) string {
	limits := run.Request.Policy.Limits
	end := fmt.Sprintf("%s ended with status %s and exit code %d.", run.ID, run.Status, run.ExitCode)
	if run.Error != nil {
		end += fmt.Sprintf(" %.100s: %.300s", run.Error.Type, run.Error.Message)
	}
	if run.Request.EditedFrom != "" {
		end += "\nA reviewer edited the code before it ran."
	}
	for _, reached := range run.LimitsReached {
		end += "\nIt hit the limit of " + map[string]string{
			"timeout": fmt.Sprintf("%g seconds", limits.Timeout.Seconds()), "memory": bytesize.Format(limits.Memory) + " of memory",
			"processes": fmt.Sprint(limits.Processes, " processes"), "scratch": bytesize.Format(limits.Scratch) + " of disk",
			"output": bytesize.Format(limits.Output) + " of output files", "output_files": fmt.Sprint(limits.OutputFiles, " output files"),
			"disk": "the sandbox's disk; deleting files makes room",
		}[reached] + "."
	}
	if run.Status == sandbox.StatusError && len(run.Request.Files) > 0 {
		end += "\n" + section("Its input files in /workspace were", listing(run.Request.Files[:min(len(run.Request.Files), 10)]))
	}
	return end
}

// deliver puts a run's outputs where the user can get them, and says where that is.
func (t *tools) deliver(run *store.Run) string {
	switch {
	case t.Save != nil:
		paths, err := t.Save(&run.Result)
		if err != nil {
			return "Not all outputs could be saved: " + err.Error()
		}
		return section("Saved for the user as", strings.Join(paths, "\n"))
	case len(run.Files) == 0:
		return ""
	case t.PublicURL != "":
		return "With their token, the user can download each from " + t.PublicURL + "/v1/runs/" + run.ID + "/files/PATH."
	default:
		return "They are only in Glovebox's record. The user can have outputs saved by starting `glovebox mcp` with --out DIR."
	}
}

// figures returns the displayed images or, if there are none, those among the
// files. Code often saves a figure and then shows it.
func figures(result *sandbox.Result) (images []sdk.Content, more bool, _ error) {
	var found []sandbox.File
	for _, display := range result.Displays {
		if data, err := base64.StdEncoding.DecodeString(cmp.Or(display["image/png"], display["image/jpeg"])); err == nil && len(data) > 0 {
			found = append(found, sandbox.File{Content: data})
		}
	}
	shown := len(found)
	for _, file := range result.Files {
		if shown == 0 && (file.MIME == "image/png" || file.MIME == "image/jpeg") {
			found = append(found, file)
		}
	}
	for _, file := range found {
		if len(images) == maxImages || file.Len() > maxImageSize {
			continue
		}
		data, err := file.Bytes()
		if err != nil {
			return images, false, err
		}
		if image := asImage(data); image != nil {
			images = append(images, image)
		}
	}
	return images, len(images) < len(found), nil
}

// asImage goes by the header, which is all that it decodes, and not by what the code called the data.
func asImage(data []byte) *sdk.ImageContent {
	config, format, err := image.DecodeConfig(bytes.NewReader(data))
	if err != nil || len(data) > maxImageSize || max(config.Width, config.Height) > maxImageSide {
		return nil
	}
	return &sdk.ImageContent{Data: data, MIMEType: "image/" + format}
}

func listing(files []sandbox.File) string {
	var lines []string
	for _, f := range files[:min(len(files), maxListed)] {
		lines = append(lines, fmt.Sprintf("%s (%d bytes)", f.Path, max(f.Size, int64(len(f.Content)))))
	}
	if len(files) > maxListed {
		lines = append(lines, "and more")
	}
	return modeltext.Cut(strings.Join(lines, "\n"))
}
