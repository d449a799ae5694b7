package view

import (
	"path"
	"strings"
)

type secrecyLevel int

const (
	public secrecyLevel = iota
	// secretUnlessTracked is for names that projects also give to test data and to plain settings, which they commit.
	secretUnlessTracked
	secret
)

// secrecy goes by a file's name, and those of the folders above it.
func secrecy(dir, name string) secrecyLevel {
	extension := path.Ext(name)
	switch extension {
	case ".example", ".sample", ".template", ".dist", ".defaults", ".schema", ".pub":
		return public
	}
	switch name {
	case ".env", ".netrc", ".pypirc", ".pgpass", ".git-credentials", ".dev.vars", "terraform.tfstate", "terraform.tfstate.backup":
		return secret
	case ".envrc", ".npmrc", ".htpasswd", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "credentials.json", "secrets.json", "secrets.yaml", "secrets.yml", "secrets.toml":
		return secretUnlessTracked
	}
	below := func(folder string) bool {
		return strings.Contains(dir, folder) && strings.Contains("/"+dir+"/", "/"+folder+"/")
	}
	switch {
	case below(".ssh"), below(".aws"), below(".kube"), name == "config.json" && below(".docker"):
		return secret
	case name == ".env.test", name == ".env.development":
		return secretUnlessTracked
	case strings.HasPrefix(name, ".env."):
		return secret
	}
	switch extension {
	case ".env", ".pem", ".key", ".p12", ".pfx", ".jks", ".tfvars":
		return secretUnlessTracked
	}
	return public
}
