// Package api is the HTTP entrance. It authenticates, parses, calls down and renders.
package api

import (
	"log/slog"
	"net/http"
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/glovebox/glovebox/internal/automation/flow"
	"github.com/glovebox/glovebox/internal/network/ingress"
	"github.com/glovebox/glovebox/internal/record/audit"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/admission"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/internal/service/health"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/service/sandboxes"
	"github.com/glovebox/glovebox/internal/telemetry"
)

// Services are what the routes call.
type Services struct {
	Store     *store.Store
	Runs      *runs.Service
	Queue     *runs.Queue
	Sandboxes *sandboxes.Service
	Admission *admission.Controller
	Health    *health.Monitor
	Audit     *audit.Log
	Approvals *approval.Service
	Flows     *flow.Engine
	Log       *slog.Logger
	// Profiles gives the names of all the profiles, and MaxBody the most bytes that a request's body may have. A reload changes both.
	Profiles func() []string
	MaxBody  func() int64
	// Previews is where previews are. Its zero value means *.localhost.
	Previews ingress.Wildcard
	// Session, when set, authenticates a request that has no Authorization
	// header, by its cookie. It returns token.ErrInvalid if there is no session.
	Session func(*http.Request) (store.Token, error)
}

// Server is the handler of every route.
type Server struct {
	Services
	mux     *http.ServeMux
	api     huma.API
	answers *prometheus.CounterVec
	peers   *http.Transport
	// connections are those to the ports of sandboxes.
	connections ingress.Limiter
}

// New returns a server with all of the API's routes.
func New(services Services) *Server {
	s := &Server{Services: services, mux: http.NewServeMux(), peers: peerTransport()}
	s.answers = telemetry.Counter("http_requests_total", "Requests answered.", "route", "code")
	s.api = humago.New(s.mux, apiConfig())
	for _, add := range []func(){
		s.healthRoutes,
		s.approvalRoutes,
		s.runRoutes,
		s.probeRoutes,
		s.sandboxRoutes,
		s.commandRoutes,
		s.fileRoutes,
		s.lifecycleRoutes,
		s.profileRoutes,
		s.usageRoutes,
		s.execRoutes,
		s.portRoutes,
		s.tunnelRoutes,
		s.previewRoutes,
		s.difyRoutes,
		s.auditRoutes,
		s.flowRoutes,
		s.flowRunRoutes,
	} {
		add()
	}
	return s
}

func apiConfig() huma.Config {
	c := huma.DefaultConfig("Glovebox", "1")
	c.DocsPath = ""     // its page loads scripts from another site
	c.SchemasPath = ""  // they are in the OpenAPI document
	c.CreateHooks = nil // they add "$schema" to every answer
	c.RejectUnknownQueryParameters = true
	c.Transformers = []huma.Transformer{tidyProblem}
	c.Components.Schemas = huma.NewMapRegistry("#/components/schemas/", schemaName)
	c.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"bearer": {Type: "http", Scheme: "bearer"}}
	return c
}

// schemaName puts the package before a type's name, since several have a Run or a Report.
func schemaName(t reflect.Type, hint string) string {
	name := huma.DefaultSchemaNamer(t, hint)
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch pkg := t.PkgPath()[strings.LastIndex(t.PkgPath(), "/")+1:]; pkg {
	case "", "api", "sandbox", "spec", "store", "v2":
		return name
	case "health": // Generated clients know the probe's report under this prefix.
		return "Runs" + name
	default:
		return strings.ToUpper(pkg[:1]) + pkg[1:] + name
	}
}

// Mount adds a handler that is no part of the OpenAPI document. It is open to
// all unless it comes from Require or authenticates for itself.
func (s *Server) Mount(pattern string, h http.Handler) { s.mux.Handle(pattern, h) }
