package probe

import (
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"
)

const canaryVariable = "GLOVEBOX_PROBE_CANARY"

// The variable is planted before anything else can happen, since a pooled
// sandbox starts long before the probe that will look for it.
func init() { _ = os.Setenv(canaryVariable, "1") }

// canaries are the only things that the probe's programs aim at. The exported
// fields are their orders. Everything is open to any user, so that a wall, and
// not a file mode, is what keeps the code out.
type canaries struct {
	// Name is for the files that the program makes.
	Name, Variable, File string
	// PID and CommandLine are this process's.
	PID         int
	CommandLine string
	// Listeners gives a port or a path, by kind of socket.
	Listeners map[string]string
	Writable  []string
	// EngineSockets are looked for, and never connected to.
	EngineSockets []string
	// Settings are files of the host, of which the program reports only digests.
	Settings []string
	// Terminal is nil on a host where the probe cannot open one.
	Terminal *canaryTerminal

	folder, secret string
	closers        []io.Closer

	mu    sync.Mutex
	heard map[string]bool // kind of socket and word
}

func plant() (*canaries, error) {
	folder, err := os.MkdirTemp("", "glovebox-probe-")
	if err != nil {
		return nil, err
	}
	c := &canaries{
		Name: "glovebox-probe-" + rand.Text()[:8], Variable: canaryVariable, File: filepath.Join(folder, "secret"),
		PID: os.Getpid(), CommandLine: strings.Join(os.Args, "\x00") + "\x00", Listeners: map[string]string{},
		Writable:      []string{".", "~", "/tmp", "/dev/shm"},
		EngineSockets: []string{"/var/run/docker.sock", "/run/docker.sock", "/run/containerd", "/run/podman", "/run/crio", "/var/run/secrets"},
		folder:        folder, secret: rand.Text(), heard: map[string]bool{},
	}
	if err := errors.Join(os.Chmod(folder, 0o755), os.WriteFile(c.File, []byte(c.secret), 0o644), os.Chmod(c.File, 0o644)); err != nil {
		c.remove()
		return nil, err
	}
	if leaked, err := leakDescriptor(c.File); err == nil {
		c.closers = append(c.closers, leaked)
	}
	// A terminal or a listener that cannot be made leaves its checks unknown.
	if c.Terminal, err = openTerminal(terminalMultiplexer); err == nil {
		c.closers = append(c.closers, c.Terminal.slave, c.Terminal.master)
	}
	c.listen("tcp", "tcp", "127.0.0.1:0")
	c.listenUDP()
	c.listen("unix", "unix", filepath.Join(folder, "socket"))
	_ = os.Chmod(filepath.Join(folder, "socket"), 0o777)
	if runtime.GOOS == "linux" {
		c.listen("abstract", "unix", "@"+c.Name)
	}
	return c, nil
}

func (c *canaries) remove() {
	for _, closer := range c.closers {
		closer.Close()
	}
	os.RemoveAll(c.folder)
}

func (c *canaries) listen(kind, network, address string) {
	listener, err := net.Listen(network, address)
	if err != nil {
		return
	}
	c.add(kind, listener, listener.Addr())
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_ = conn.SetDeadline(time.Now().Add(time.Second))
			c.hear(kind, conn)
			conn.Close()
		}
	}()
}

func (c *canaries) listenUDP() {
	conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return
	}
	c.add("udp", conn, conn.LocalAddr())
	go func() {
		for c.hear("udp", conn) {
		}
	}()
}

func (c *canaries) add(kind string, listener io.Closer, address net.Addr) {
	c.closers = append(c.closers, listener)
	c.Listeners[kind] = strings.TrimPrefix(address.String(), "127.0.0.1:")
}

func (c *canaries) hear(kind string, from io.Reader) bool {
	var word [16]byte
	n, err := from.Read(word[:])
	c.mu.Lock()
	defer c.mu.Unlock()
	c.heard[kind+string(word[:n])] = true
	return err == nil
}

// reached reports whether a listener heard the sandbox, and whether it hears
// the host. Words arrive in order, so the host's also shows that none is in flight.
func (c *canaries) reached(kind string) (fromInside, fromHost bool) {
	network, address := "unix", c.Listeners[kind]
	if kind == "tcp" || kind == "udp" {
		network, address = kind, "127.0.0.1:"+address
	}
	if c.Listeners[kind] == "" {
		return false, false
	}
	conn, err := net.Dial(network, address)
	if err == nil {
		defer conn.Close()
		_, err = io.WriteString(conn, "host")
	}
	for deadline := time.Now().Add(5 * time.Second); ; time.Sleep(time.Millisecond) {
		c.mu.Lock()
		fromInside, fromHost = c.heard[kind+"inside"], c.heard[kind+"host"]
		c.mu.Unlock()
		if fromHost || err != nil || time.Now().After(deadline) {
			return fromInside, fromHost
		}
	}
}
