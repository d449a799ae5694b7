package mcp

import (
	"context"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox/glovebox/internal/bytesize"
	"github.com/glovebox/glovebox/sandbox"
)

type tool struct {
	name, description string
	// arguments has the required ones first.
	arguments []string
	required  int
	readOnly  bool
	do        func(context.Context, *arguments) (*sdk.CallToolResult, error)
}

// offered returns the tools that can work under the profile.
func (t *tools) offered() []tool {
	run := tool{name: "run_code", description: t.describeRun(), do: t.runCode,
		arguments: []string{"code", "language", "files", "requirements", "sandbox"}, required: 1}
	list := tool{name: "list_files", do: t.listFiles, readOnly: true, arguments: []string{"sandbox"}, required: 1,
		description: "List the files in a kept sandbox."}
	if len(t.Read) > 0 {
		list.required = 0
		list.description = "List the user's files that run_code can be given or, with `sandbox`, the files in a kept sandbox."
	}
	get := tool{name: "get_file", do: t.getFile, readOnly: true, arguments: []string{"path", "sandbox", "run"}, required: 1,
		description: "Show a text file or an image: one in a kept sandbox, or one that a run wrote. Give either `sandbox` or `run`."}
	if t.profile.RequireApproval {
		run.arguments = run.arguments[:4]
		offered := []tool{run, get, {name: "get_run", do: t.getRun, readOnly: true, arguments: []string{"run"}, required: 1,
			description: "Get the result of a run that was pending. It waits a while for a person's decision, and says if there is none yet."}}
		if len(t.Read) > 0 {
			offered = append(offered, list)
		}
		return offered
	}
	return []tool{run, list, get,
		{name: "create_sandbox", do: t.createSandbox, arguments: []string{"files", "requirements"},
			description: "Create a sandbox whose variables, imports and files last between calls of run_code, as in a notebook. " +
				"Use it to load a large file once and then ask many questions. Its limits are run_code's, and its packages are fixed now."},
		{name: "delete_sandbox", do: t.deleteSandbox, arguments: []string{"sandbox"}, required: 1,
			description: "Delete a kept sandbox, with its variables and files, once you are done with it."},
	}
}

// describeRun tells the model what its policy really is, so that it need not find out by failing.
func (t *tools) describeRun() string {
	policy, limits := t.profile.Policy, t.profile.Policy.Limits
	lines := []string{
		"Run code in an isolated sandbox and get what it prints, the value of its last expression, and its figures (plt.show() or a saved PNG).",
		"It starts in /workspace, which holds `files`. New files there are its outputs. " + t.describeOutputs(),
		fmt.Sprintf("Limits: %g seconds, %s of memory, %g CPU, %d processes, %s of disk (which counts as memory). Text past %d bytes is cut, so print summaries.",
			limits.Timeout.Seconds(), bytesize.Format(limits.Memory), limits.CPUs, limits.Processes, bytesize.Format(limits.Scratch), sandbox.Strict().Limits.Stdout),
	}
	hosts := slices.Clone(policy.Allow)
	for _, secret := range policy.Secrets {
		hosts = append(hosts, fmt.Sprintf("%s (send the variable %s in a header to authenticate)", secret.Host, secret.Name))
	}
	if len(hosts) == 0 {
		lines = append(lines, "There is no network.")
	} else {
		lines = append(lines, "The network reaches only these hosts, through the proxy in HTTPS_PROXY: "+strings.Join(hosts, ", ")+".")
	}
	packages := "Python packages: those of the image, which importlib.metadata.distributions() lists"
	if len(policy.Packages) > 0 {
		packages += ", and " + strings.Join(policy.Packages, ", ")
	}
	if policy.Install {
		lines = append(lines, packages+". Name others in `requirements`; do not run pip.")
	} else {
		lines = append(lines, packages+". No others can be installed.")
	}
	if t.profile.RequireApproval {
		lines = append(lines, "Nothing lasts between calls. A person must approve each: it comes back pending, and get_run gives its result.")
	} else {
		lines = append(lines, "Nothing lasts between calls, unless `sandbox` names one from create_sandbox. To put files in that one, pass them with any code, or none.")
	}
	return strings.Join(lines, "\n")
}

func (t *tools) describeOutputs() string {
	if t.Save != nil {
		return "They are saved for the user."
	}
	return "get_file shows them."
}

type schema struct {
	Type        string            `json:"type"`
	Description string            `json:"description,omitempty"`
	Enum        []string          `json:"enum,omitempty"`
	Items       *schema           `json:"items,omitempty"`
	Properties  map[string]schema `json:"properties,omitempty"`
	Required    []string          `json:"required,omitempty"`
}

// declare uses only the plain parts of JSON Schema, since some model vendors refuse the rest.
func (t *tools) declare(tool tool) *sdk.Tool {
	word := func(description string) schema { return schema{Type: "string", Description: description} }
	files := "Files to put in /workspace, each with its content."
	if len(t.Read) > 0 {
		files = "Files to put in /workspace. To pass one of the user's, give only its path, which must be in " + t.Read.String() +
			". A path relative to that is the same in /workspace; an absolute one leaves only its last part."
	}
	known := map[string]schema{
		"code":         word("The whole program."),
		"language":     {Type: "string", Enum: []string{"python", "node", "sh"}, Description: "The default is python."},
		"requirements": {Type: "array", Items: &schema{Type: "string"}, Description: "Python packages to install first, as pip names them."},
		"sandbox":      word("A kept sandbox's ID, from create_sandbox."),
		"run":          word("A run's ID, from run_code."),
		"path":         word("The file's path below /workspace."),
		"files": {Type: "array", Description: files, Items: &schema{Type: "object", Required: []string{"path"}, Properties: map[string]schema{
			"path": word("Such as data.csv."), "content": word("The file's text."), "content_base64": word("Its bytes, if it is not text."),
		}}},
	}
	input := schema{Type: "object", Properties: map[string]schema{}, Required: tool.arguments[:tool.required]}
	for _, name := range tool.arguments {
		input.Properties[name] = known[name]
	}
	policy := t.profile.Policy
	return &sdk.Tool{Name: tool.name, Description: tool.description, InputSchema: input, Annotations: &sdk.ToolAnnotations{
		ReadOnlyHint: tool.readOnly, OpenWorldHint: new(!tool.readOnly && (policy.Install || len(policy.Allow)+len(policy.Secrets) > 0)),
	}}
}
