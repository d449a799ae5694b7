package sandbox

import "net"

// Network says how the proxy reaches the outside.
type Network struct{}

type runProxy struct{}

func (*runProxy) Serve(conn net.Conn)          { conn.Close() }
func (*runProxy) Close()                       {}
func (*runProxy) env(string) map[string]string { return nil }
func (*runProxy) files() map[string][]byte     { return nil }
func (*runProxy) drain() []Connection          { return nil }

func (r *Runner) proxy(Policy) (*runProxy, error) { return nil, nil }

func (req *Request) checkNetwork() error {
	if len(req.Policy.Allow)+len(req.Policy.Secrets) > 0 {
		return bad("allow", "this build has no proxy")
	}
	return nil
}
