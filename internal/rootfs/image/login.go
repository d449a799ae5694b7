package image

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/glovebox/glovebox/internal/engine/docker/dockerconfig"
)

// below joins, but never turns a missing folder into the working one.
func below(folder, name string) string {
	if folder == "" {
		return ""
	}
	return filepath.Join(folder, name)
}

// findLogin returns the first login for the repository in the usual files.
// Credential helpers are programs, and nothing but an engine starts one, so it
// only returns the name of the helper that Docker would have asked.
func findLogin(repository name.Repository) (login authn.AuthConfig, helper string, err error) {
	home, _ := os.UserHomeDir()
	for _, file := range []string{
		os.Getenv("REGISTRY_AUTH_FILE"),
		below(dockerconfig.Dir(), "config.json"),
		below(os.Getenv("XDG_RUNTIME_DIR"), "containers/auth.json"),
		below(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), below(home, ".config")), "containers/auth.json"),
	} {
		config, err := dockerconfig.Read(file)
		if err != nil {
			return login, "", err
		}
		logins := map[string]authn.AuthConfig{}
		for _, key := range slices.Sorted(maps.Keys(config.Auths)) { // so that of two for one place, the same always wins
			// A login by browser also stores these two, which are for Docker's own services and no registry.
			if !strings.HasSuffix(key, "/v1/access-token") && !strings.HasSuffix(key, "/v1/refresh-token") {
				logins[loginScope(key)] = config.Auths[key]
			}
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
