package image

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/glovebox/glovebox/internal/spec"
)

// DockerConfig is what Glovebox reads of Docker's config.json and Podman's auth.json.
type DockerConfig struct {
	Auths          map[string]authn.AuthConfig `json:"auths"`
	CredsStore     string                      `json:"credsStore"`
	CredHelpers    map[string]string           `json:"credHelpers"`
	CurrentContext string                      `json:"currentContext"`
}

// DockerConfigDir returns the folder of Docker's client, or "" if there is no home.
func DockerConfigDir() string {
	home, _ := os.UserHomeDir()
	return cmp.Or(os.Getenv("DOCKER_CONFIG"), below(home, ".docker"))
}

// below joins, but never turns a missing folder into the working one.
func below(folder, name string) string {
	if folder == "" {
		return ""
	}
	return filepath.Join(folder, name)
}

// ReadDockerConfig reads such a file. One that is missing or blank holds nothing.
func ReadDockerConfig(file string) (DockerConfig, error) {
	var config DockerConfig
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

// findLogin returns the first login for the repository in the usual files.
// Credential helpers are programs, and nothing but an engine starts one, so it
// only returns the name of the helper that Docker would have asked.
func findLogin(repository name.Repository) (login authn.AuthConfig, helper string, err error) {
	home, _ := os.UserHomeDir()
	for _, file := range []string{
		os.Getenv("REGISTRY_AUTH_FILE"),
		below(DockerConfigDir(), "config.json"),
		below(os.Getenv("XDG_RUNTIME_DIR"), "containers/auth.json"),
		below(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), below(home, ".config")), "containers/auth.json"),
	} {
		config, err := ReadDockerConfig(file)
		if err != nil {
			return login, "", err
		}
		logins := map[string]authn.AuthConfig{}
		for key, login := range config.Auths {
			logins[loginScope(key)] = login
		}
		// Podman also keeps logins for a part of a registry. The narrowest wins.
		for scope := repository.Name(); scope != "."; scope = path.Dir(scope) {
			if found := logins[scope]; found.Password != "" || found.IdentityToken != "" || found.RegistryToken != "" {
				return found, "", nil
			}
		}
		helper = cmp.Or(helper, config.CredHelpers[repository.RegistryStr()], config.CredsStore)
	}
	return login, helper, nil
}

// loginScope reduces the keys that clients write, such as
// "https://index.docker.io/v1/" and "docker.io/team", to a host and a path.
func loginScope(key string) string {
	_, address, isURL := strings.Cut(key, "://")
	if !isURL {
		address = key
	}
	host, scope, _ := strings.Cut(address, "/")
	if host == "docker.io" || host == "registry-1.docker.io" {
		host = name.DefaultRegistry
	}
	if isURL {
		return host
	}
	return path.Join(host, scope)
}

// RegistryAuth returns the login for the image as a Docker daemon takes it.
func (r Reference) RegistryAuth() (string, error) {
	login, _, err := findLogin(r.remote.Context())
	if err != nil {
		return "", err
	}
	text, err := json.Marshal(login)
	return base64.URLEncoding.EncodeToString(text), err
}
