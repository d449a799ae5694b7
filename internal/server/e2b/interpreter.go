package e2b

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/sandboxes"
	"github.com/glovebox/glovebox/sandbox"
)

// What the code interpreter's SDK calls a context is a notebook. A language's default one has the language's name.

func (s *server) interpreterRoutes() {
	s.sandboxRoute("POST /execute", s.withContexts(s.execute))
	s.contextRoute("POST /contexts", createContext)
	s.contextRoute("GET /contexts", func(w http.ResponseWriter, _ *http.Request, lease *sandboxes.Lease) error {
		var all []codeContext
		for _, notebook := range lease.Notebooks() {
			all = append(all, contextOf(notebook))
		}
		return reply(w, http.StatusOK, all)
	})
	s.contextRoute("POST /contexts/{id}/restart", func(_ http.ResponseWriter, r *http.Request, lease *sandboxes.Lease) error {
		return lease.RestartNotebook(r.PathValue("id"))
	})
	s.contextRoute("DELETE /contexts/{id}", func(_ http.ResponseWriter, r *http.Request, lease *sandboxes.Lease) error {
		return lease.RemoveNotebook(r.PathValue("id"))
	})
}

type contextHandler func(http.ResponseWriter, *http.Request, *sandboxes.Lease) error

// contextRoute adds a route to which the SDKs send the sandbox's traffic token, and not its access token.
func (s *server) contextRoute(pattern string, handle contextHandler) {
	s.uncheckedRoute(pattern, func(w http.ResponseWriter, r *http.Request) error {
		g, err := s.grantFor(r, true)
		if err != nil {
			return err
		}
		return s.under(g, w, r, s.withContexts(handle))
	})
}

// withContexts leases the sandbox, and gives it the two contexts that the SDKs expect to find.
func (s *server) withContexts(handle contextHandler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		caller, id := target(r.Context())
		lease, err := s.Sandboxes.Acquire(r.Context(), caller, id)
		if err != nil {
			return err
		}
		defer lease.Release()
		for _, language := range []string{sandbox.Python, sandbox.Node} {
			if err := lease.AddNotebook(defaultContext(language)); err != nil {
				return err
			}
		}
		return handle(w, r, lease)
	}
}

func defaultContext(language string) sandboxes.Notebook {
	return sandboxes.Notebook{Name: languageName(language), Language: language, Dir: home}
}

type codeContext struct {
	ID       string `json:"id"`
	Language string `json:"language"`
	Cwd      string `json:"cwd"`
}

func contextOf(n sandboxes.Notebook) codeContext {
	return codeContext{n.Name, languageName(n.Language), n.Dir}
}

func createContext(w http.ResponseWriter, r *http.Request, lease *sandboxes.Lease) error {
	var in struct{ Language, Cwd string }
	if err := readBody(r, &in); err != nil {
		return err
	}
	language, err := languageOf(in.Language)
	if err != nil {
		return err
	}
	notebook := sandboxes.Notebook{Name: store.NewID("ctx"), Language: language, Dir: workingFolder(in.Cwd)}
	if err := lease.AddNotebook(notebook); err != nil {
		return err
	}
	return reply(w, http.StatusOK, contextOf(notebook))
}

// languageOf returns our name for one of the SDKs'.
func languageOf(name string) (string, error) {
	switch cmp.Or(strings.ToLower(strings.TrimSpace(name)), "python") {
	case "python", "python3":
		return sandbox.Python, nil
	case "javascript", "js":
		return sandbox.Node, nil
	case "typescript", "ts":
		return sandbox.TypeScript, nil
	case "bash":
		return sandbox.Bash, nil
	}
	// Older SDKs show the text of a 404, and not that of a 400.
	return "", refuse(http.StatusNotFound, "Glovebox does not offer cells in the language %.40q; "+
		"use python, javascript, typescript or bash, or put that language in the profile's image and start it with commands.run", name)
}

func languageName(language string) string {
	if language == sandbox.Node {
		return "javascript"
	}
	return language
}
