package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/glovebox/glovebox/internal/network/ingress"
)

// Server is [server].
type Server struct {
	Listen string `toml:"listen"`
	// E2BListen, if set, is a second address, for E2B's SDKs.
	E2BListen string `toml:"e2b_listen"`
	// E2BPortsURL is a wildcard that leads to E2BListen, for the sandboxes' ports. Empty means *.localhost.
	E2BPortsURL string `toml:"e2b_ports_url"`
	// PublicURL is where people reach the server, for links.
	PublicURL string `toml:"public_url"`
	// PeerURL is where the other servers of the store reach this one.
	PeerURL string `toml:"peer_url"`
	// PreviewURL is where browsers reach previews, such as https://*.preview.example.com. Empty means *.localhost.
	PreviewURL string `toml:"preview_url"`
	TLSCert    string `toml:"tls_cert"`
	TLSKey     string `toml:"tls_key"`
	// Pool is how many sandboxes of the default profile are started ahead.
	Pool    int      `toml:"pool"`
	Preload []string `toml:"preload"`

	MaxSandboxes int `toml:"max_sandboxes"`
	// MemoryBudget bounds the sum of the sandboxes' limits. Zero gives each of MaxSandboxes the default profile's.
	MemoryBudget Size     `toml:"memory_budget"`
	Queue        int      `toml:"queue"`
	QueueWait    Duration `toml:"queue_wait"`
	Backlog      int      `toml:"backlog"`
	MaxBody      Size     `toml:"max_body"`

	ProbeInterval Duration `toml:"probe_interval"`
	// Drain is how long runs get to end after SIGTERM.
	Drain Duration `toml:"drain"`
}

func defaultServer() Server {
	return Server{
		Listen: "127.0.0.1:8750", Pool: 4,
		MaxSandboxes: min(4*runtime.GOMAXPROCS(0), 256), Queue: 128, QueueWait: Duration{30 * time.Second}, Backlog: 10_000,
		MaxBody:       360 << 20, // the standard profile's input files, in base64
		ProbeInterval: Duration{time.Hour}, Drain: Duration{75 * time.Second},
	}
}

// Check finds mistakes, in the file or in the flags that have changed it since.
func (s Server) Check() error {
	switch {
	case s.Pool < 0 || s.Pool > 1024:
		return errors.New("server.pool must be between 0 and 1024")
	case s.MaxSandboxes < 1 || s.MaxSandboxes > 2048:
		return errors.New("server.max_sandboxes must be between 1 and 2048")
	case s.Queue < 0:
		return errors.New("server.queue cannot be negative")
	case s.Backlog < 1 || s.MaxBody < 1 || s.QueueWait.Duration == 0:
		return errors.New("server.backlog, server.max_body and server.queue_wait must be above zero")
	case s.ProbeInterval.Duration < time.Second:
		return errors.New("server.probe_interval must be at least a second; the probe cannot be turned off")
	case (s.TLSCert == "") != (s.TLSKey == ""):
		return errors.New("TLS needs both a certificate and its key: server.tls_cert and server.tls_key")
	}
	_, previews := s.Previews()
	_, ports := s.E2BPorts()
	return cmp.Or(previews, ports)
}

// Previews returns PreviewURL parsed, or the zero value if it is not set.
func (s Server) Previews() (ingress.Wildcard, error) {
	return s.wildcard("preview_url", s.PreviewURL)
}

// E2BPorts returns E2BPortsURL parsed, or the zero value if it is not set.
func (s Server) E2BPorts() (ingress.Wildcard, error) {
	return s.wildcard("e2b_ports_url", s.E2BPortsURL)
}

func (s Server) wildcard(key, text string) (ingress.Wildcard, error) {
	if text == "" {
		return ingress.Wildcard{}, nil
	}
	wildcard, err := ingress.ParseWildcard(text, s.PublicURL)
	if err != nil {
		return wildcard, fmt.Errorf("server.%s %w", key, err)
	}
	return wildcard, nil
}

// Record is [record].
type Record struct {
	// Database is a postgres:// URL. Empty means SQLite in Home.
	Database string `toml:"database"`
	// Finished runs are deleted, oldest first, past either of these. Zero is no bound.
	MaxAge  Duration `toml:"max_age"`
	MaxSize Size     `toml:"max_size"`
}

func defaultRecord() Record {
	return Record{MaxAge: Duration{30 * 24 * time.Hour}, MaxSize: 10 << 30}
}

// DatabaseURL prefers the environment, where a password is better kept.
func (r Record) DatabaseURL() string { return cmp.Or(os.Getenv("GLOVEBOX_DATABASE"), r.Database) }

// Telemetry is [telemetry].
type Telemetry struct {
	// Endpoint is the base URL of an OTLP/HTTP collector. Empty means no traces.
	Endpoint string `toml:"otlp_endpoint"`
}
