// Package dockerconfig reads the file in which Docker's client keeps its logins and its context.
package dockerconfig

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/glovebox/glovebox/internal/spec"
)

// Config is what Glovebox reads of Docker's config.json and Podman's auth.json.
type Config struct {
	Auths          map[string]authn.AuthConfig `json:"auths"`
	CredsStore     string                      `json:"credsStore"`
	CredHelpers    map[string]string           `json:"credHelpers"`
	CurrentContext string                      `json:"currentContext"`
}

// Dir returns the folder of Docker's client, or "" if there is no home.
func Dir() string {
	dir := os.Getenv("DOCKER_CONFIG")
	if home, _ := os.UserHomeDir(); dir == "" && home != "" {
		return filepath.Join(home, ".docker")
	}
	return dir
}

// Read reads such a file. One that is missing or blank holds nothing.
func Read(file string) (Config, error) {
	var config Config
	text, err := os.ReadFile(file)
	text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\xef\xbb\xbf")))
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(text) == 0 {
		return config, nil
	}
	if err != nil {
		return config, &spec.RefusedError{Cause: err.Error(), Fix: "make the file readable, or set DOCKER_CONFIG to another folder"}
	}
	if json.Unmarshal(text, &config) != nil { // the decoder's words may quote a password
		return config, &spec.RefusedError{Cause: file + " is not a Docker configuration in UTF-8 JSON", Fix: "repair it or move it away"}
	}
	return config, nil
}
