package sandbox_test

import (
	"fmt"
	"io"
	"net"
	"slices"
	"testing"

	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/sandbox"
)

func TestEachKeptCallListsTheHostsThatItExchangedBytesWith(t *testing.T) {
	echo, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer echo.Close()
	go func() {
		for conn, err := echo.Accept(); err == nil; conn, err = echo.Accept() {
			go func() { _, _ = io.Copy(conn, conn); conn.Close() }()
		}
	}()
	host := echo.Addr().String()
	listed := []sandbox.Connection{{Host: "127.0.0.1", Port: echo.Addr().(*net.TCPAddr).Port, Allowed: true, Rule: host, Count: 1}}
	const connect = `import os, socket, urllib.parse
proxy = urllib.parse.urlsplit(os.environ["HTTP_PROXY"])
tunnel = socket.create_connection((proxy.hostname, proxy.port))
tunnel.sendall(b"CONNECT %s HTTP/1.1\r\n\r\n")
print(tunnel.recv(100).split()[1])`

	sandboxtest.Each(t, func(t *testing.T, runner *sandbox.Runner, policy sandbox.Policy) {
		policy.Allow = []string{host}
		kept, err := runner.Keep(t.Context(), sandbox.Request{Policy: policy})
		if err != nil {
			t.Fatal(err)
		}
		defer kept.Close()
		for _, call := range []struct {
			code, stdout string
			network      []sandbox.Connection
		}{
			{fmt.Sprintf(connect, host), "b'200'\n", listed},
			{"tunnel.sendall(b'x'); print(tunnel.recv(1))", "b'x'\n", listed},
			{"print('the tunnel is idle')", "the tunnel is idle\n", nil},
			{"tunnel.sendall(b'y'); print(tunnel.recv(1))", "b'y'\n", listed},
		} {
			result, err := kept.Run(t.Context(), sandbox.Request{Code: call.code})
			if err != nil {
				t.Fatal(err)
			}
			if result.Stdout != call.stdout || !slices.Equal(result.Network, call.network) {
				t.Errorf("%.50s: stdout %q, stderr %q, network %v; want %v", call.code, result.Stdout, result.Stderr, result.Network, call.network)
			}
		}
	})
}
