package server

import (
	"cmp"
	"os"
	"path/filepath"
	"time"

	"github.com/glovebox/glovebox/internal/config"
)

// LinkLife is how long a sign-in link waits to be opened, unless its maker says otherwise.
const LinkLife = time.Hour

// savePublicURL leaves the server's address for the links that other commands make,
// which do not see its flags.
func savePublicURL(cfg *config.Config) error {
	return os.WriteFile(filepath.Join(cfg.Home, "public-url"), []byte(cfg.Server.PublicURL), 0o600)
}

// PublicURL is where links lead.
func PublicURL(cfg *config.Config) string {
	noted, _ := os.ReadFile(filepath.Join(cfg.Home, "public-url")) // there is none before the first start
	return cmp.Or(cfg.Server.PublicURL, string(noted), "http://"+cfg.Server.Listen)
}
