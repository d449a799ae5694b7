package sandboxes

import (
	"context"
	"encoding/json"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/sandbox"
)

// OpenAllFiles is OpenFiles for all that the sandbox's code can see. Its paths are
// absolute, and none leads out of the sandbox. It leaves any warnings for a later answer.
func (s *Service) OpenAllFiles(ctx context.Context, caller store.Caller, id string) (*Files, error) {
	f, err := s.openWorkspace(ctx, caller, id)
	if err == nil {
		f.root = "/"
	}
	return f, err
}

// Inspect is as for a sandbox.Sandbox.
func (f *Files) Inspect(ctx context.Context, name, prefix string) (details sandbox.FileDetails, err error) {
	err = f.do(ctx, name, func(ctx context.Context, at string) (err error) {
		details, err = f.box.Inspect(ctx, at, prefix)
		return err
	})
	return details, err
}

// InspectTree is as for a sandbox.Sandbox.
func (f *Files) InspectTree(ctx context.Context, name string, depth int, prefix string) (found []sandbox.FileDetails, err error) {
	err = f.do(ctx, name, func(ctx context.Context, at string) (err error) {
		found, err = f.box.InspectTree(ctx, at, depth, prefix)
		return err
	})
	return found, err
}

// Overwrite is Write into the file that is there, as for a sandbox.Sandbox.
func (f *Files) Overwrite(ctx context.Context, file sandbox.File, attributes sandbox.Attributes) error {
	detail := map[string]string{"sha256": digestOf(file)}
	if len(attributes.Values) > 0 {
		text, _ := json.Marshal(attributes) // strings never fail
		detail["attributes_sha256"] = store.Digest(text)
	}
	return f.change(ctx, "file_written", file.Path, detail, func(ctx context.Context, at string) error {
		content, err := file.Reader()
		if err != nil {
			return err
		}
		defer content.Close()
		return f.box.Overwrite(ctx, at, file.Len(), content, attributes)
	})
}

// Carry is Move between any two of the writable folders.
func (f *Files) Carry(ctx context.Context, from, to string) error {
	return f.move(ctx, from, to, f.box.Carry)
}
