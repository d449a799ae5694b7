package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/glovebox/glovebox/internal/network/ingress"
	"github.com/glovebox/glovebox/internal/record/store"
)

// forwardIdle is how long an unused connection into the sandbox is kept. It keeps the sandbox awake meanwhile.
const forwardIdle = 2 * time.Second

func (g *sandboxGroup) preview() *cobra.Command {
	var life time.Duration
	cmd := &cobra.Command{
		Use: "preview ID PORT", Short: "Print a link that opens a port in a browser", Args: onSandbox(exactly(2)),
		RunE: func(cmd *cobra.Command, args []string) error {
			port, err := strconv.Atoi(args[1])
			if err != nil {
				return fmt.Errorf("%q is not the number of a port", args[1])
			}
			return callAndPrint(cmd.Context(), g, http.MethodPost, sandboxPath(args[0])+"/previews",
				map[string]any{"port": port, "ttl_ms": milliseconds(life)}, func(link struct{ URL string }) error { return printLine(link.URL) })
		},
	}
	cmd.Flags().DurationVar(&life, "ttl", time.Hour, "how long the link works")
	return g.withJSON(cmd)
}

func (g *sandboxGroup) forward() *cobra.Command {
	var raw bool
	cmd := &cobra.Command{
		Use: "forward ID [LOCAL:]PORT...", Short: "Serve ports of a sandbox on this machine's loopback", Args: onSandbox(atLeast(2)),
		Long: `Serve ports of a sandbox on 127.0.0.1 until Ctrl-C, and print each one's address.
LOCAL is the port here; 0 takes a free one. HTTP and WebSocket pass unchanged, but
for Glovebox's own cookies, which a browser sends to every port of a host.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			return g.forwardPorts(cmd.Context(), args[0], args[1:], raw)
		},
	}
	cmd.Flags().BoolVar(&raw, "tcp", false, "carry any protocol, byte for byte; do not open it in a browser")
	return cmd
}

func (g *sandboxGroup) forwardPorts(ctx context.Context, id string, ports []string, raw bool) error {
	var record store.Sandbox
	if err := g.client.Call(ctx, http.MethodGet, sandboxPath(id), nil, &record); err != nil {
		return err
	} else if record.Status == store.SandboxEnded {
		return fmt.Errorf("sandbox %s has ended: %s", id, record.Reason)
	}
	serve, scheme := g.forwardHTTP, "http://"
	if raw {
		serve, scheme = g.forwardTCP, ""
	}
	all, serving := errgroup.WithContext(ctx)
	for _, pair := range ports {
		listener, inside, err := listenFor(pair, "LOCAL")
		if err != nil {
			return err
		}
		defer listener.Close()
		context.AfterFunc(serving, func() { listener.Close() })
		all.Go(func() error { return serve(serving, listener, fmt.Sprintf("%s/tunnels/%d", sandboxPath(id), inside)) })
		if err := printLine(scheme + listener.Addr().String()); err != nil {
			return err
		}
	}
	if err := all.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

// listenFor listens on the loopback for a pair of ports, [HERE:]INSIDE. Word is what the command's usage calls the first.
func listenFor(text, word string) (_ net.Listener, inside uint64, _ error) {
	first, second, found := strings.Cut(text, ":")
	if !found {
		second = first
	}
	local, errLocal := strconv.ParseUint(first, 10, 16)
	inside, errInside := strconv.ParseUint(second, 10, 16)
	if cmp.Or(errLocal, errInside) != nil || inside == 0 {
		return nil, 0, fmt.Errorf("%q is not a port, or two with a colon, such as 8000 or 9000:8000", text)
	}
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", local))
	if err != nil {
		return nil, 0, fmt.Errorf("%w; choose another port here with %s:%d, or a free one with 0:%[3]d", err, word, inside)
	}
	return listener, inside, nil
}

func (g *sandboxGroup) forwardHTTP(ctx context.Context, listener net.Listener, tunnel string) error {
	transport := ingress.Transport(func(dialing context.Context) (net.Conn, error) {
		socket, err := g.client.Dial(dialing, tunnel)
		if err != nil {
			return nil, err
		}
		return ingress.TunnelConn(ctx, socket), nil
	})
	// A new connection costs round trips to the server, so here they are worth keeping.
	transport.DisableKeepAlives, transport.IdleConnTimeout, transport.MaxIdleConnsPerHost = false, forwardIdle, 8
	server := http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer r.Body.Close() // in full duplex, the server needs that done before the handler returns
		if err := ingress.Proxy(w, r, ingress.RawPath(r.URL), transport, ingress.Browser{}); err != nil && !errors.Is(err, context.Canceled) {
			note("%v", err)
			http.Error(w, "glovebox: "+err.Error(), http.StatusBadGateway)
			_ = http.NewResponseController(w).Flush() // the client may wait for it before it sends the rest
		}
	})}
	return server.Serve(listener)
}

func (g *sandboxGroup) forwardTCP(ctx context.Context, listener net.Listener, tunnel string) error {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			if socket, err := g.client.Dial(ctx, tunnel); err != nil {
				note("%v", err)
			} else {
				ingress.Tunnel(ctx, socket, conn.(*net.TCPConn))
			}
		}()
	}
}
