package server

import "github.com/glovebox/glovebox/internal/config"

// CheckConfig lists what would keep a server from starting with a configuration, or make its runs fail. It changes nothing.
func CheckConfig(cfg *config.Config) []string {
	problems := cfg.Problems()
	_, approvals := newApprovals(cfg, nil, nil, nil)
	_, model := ModelEndpoint(cfg)
	tls := &certificate{certFile: cfg.Server.TLSCert, keyFile: cfg.Server.TLSKey}
	for _, err := range []error{checkAddresses(&cfg.Server), tls.load(), approvals, model} {
		if err != nil {
			problems = append(problems, err.Error())
		}
	}
	return problems
}
