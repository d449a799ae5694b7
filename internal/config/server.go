package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/glovebox/glovebox/internal/network/ingress"
	"github.com/glovebox/glovebox/internal/spec"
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
	// MaxBody is zero unless the operator has set it: see Config.MaxBody.
	MaxBody Size `toml:"max_body"`
	// WorkMemory bounds what workflow runs and large bodies take of the server's own memory.
	WorkMemory       Size `toml:"work_memory"`
	MaxWorkflows     int  `toml:"max_workflows"`
	RequestsPerToken int  `toml:"requests_per_token"`

	ProbeInterval Duration `toml:"probe_interval"`
	// Drain is how long runs get to end after SIGTERM.
	Drain Duration `toml:"drain"`
}

func defaultServer() Server {
	return Server{
		Listen: "127.0.0.1:8750", Pool: 4,
		MaxSandboxes: min(4*runtime.GOMAXPROCS(0), 256), Queue: 128, QueueWait: Duration{30 * time.Second}, Backlog: 10_000,
		WorkMemory: 768 << 20, MaxWorkflows: 128, RequestsPerToken: 1024,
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
	case min(s.Backlog, s.MaxWorkflows, s.RequestsPerToken) < 1 || s.QueueWait.Duration == 0:
		return errors.New("server.backlog, server.max_workflows, server.requests_per_token and server.queue_wait must be above zero")
	case s.WorkMemory < 16<<20:
		return errors.New("server.work_memory must be at least 16m")
	case s.ProbeInterval.Duration < time.Second:
		return errors.New("server.probe_interval must be at least a second; the probe cannot be turned off")
	case (s.TLSCert == "") != (s.TLSKey == ""):
		return errors.New("TLS needs both a certificate and its key: server.tls_cert and server.tls_key")
	}
	_, previews := s.Previews()
	_, ports := s.E2BPorts()
	return cmp.Or(previews, ports)
}

// MaxBody is the most that a request's body may have. Unless it is set, it follows the largest input of any profile, in base64.
func (c *Config) MaxBody() int64 {
	var input int64
	for _, name := range c.ProfileNames() {
		profile, _ := c.resolve(name, spec.Standard().Limits, nil) // Load has checked it
		input = max(input, profile.Policy.Limits.Input)
	}
	return cmp.Or(int64(c.Server.MaxBody), max(input/32*45, 360<<20))
}

// MemoryBudget bounds the sum of the sandboxes' limits. Unless it is set, each of max_sandboxes can have the default profile's.
func (c *Config) MemoryBudget() int64 {
	profile, _ := c.resolve(DefaultProfile, spec.Standard().Limits, nil) // Load has checked it
	return cmp.Or(int64(c.Server.MemoryBudget), int64(c.Server.MaxSandboxes)*profile.Policy.Limits.Memory)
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
