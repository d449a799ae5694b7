package mcp

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox/glovebox/internal/bytesize"
	"github.com/glovebox/glovebox/internal/service/modeltext"
	"github.com/glovebox/glovebox/sandbox"
)

type tool struct {
	name, description string
	// arguments has the required ones first.
	arguments []string
	required  int
	readOnly  bool
	// meanings describe the arguments that mean something else here than in other tools.
	meanings map[string]string
	do       func(context.Context, *arguments) (*sdk.CallToolResult, error)
}

// offered returns the tools that can work under the profile.
func (t *tools) offered() []tool {
	run := tool{name: "run_code", description: t.describeRun(), do: t.runCode,
		arguments: []string{"code", "language", "files", "requirements", "stdin", "sandbox"}, required: 1}
	list := tool{name: "list_files", do: t.listFiles, readOnly: true, arguments: []string{"sandbox", "path"}, required: 1,
		description: "List the files in a kept sandbox.",
		meanings:    map[string]string{"path": `A folder, such as ".", to list only what is directly in it. Use this in a repository.`}}
	if len(t.Read) > 0 {
		list.required = 0
		list.description = "List the user's files that run_code can be given or, with `sandbox`, the files in a kept sandbox."
	}
	get := tool{name: "get_file", do: t.getFile, readOnly: true, arguments: []string{"path", "sandbox", "run", "first_line", "last_line"}, required: 1,
		description: "Show a text file or an image: one in a kept sandbox, or one that a run wrote. Give either `sandbox` or `run`."}
	collect := tool{name: "get_run", do: t.getRun, readOnly: true, arguments: []string{"run"}, required: 1,
		description: "Get the result of a run that was pending, or whose request waited. It waits a while for a person's decision, and says if there is none yet."}
	if t.Project != nil {
		return t.projectTools(list, get)
	} else if t.profile.RequireApproval {
		run.arguments = run.arguments[:5]
		offered := []tool{run, get, collect}
		if len(t.Read) > 0 {
			offered = append(offered, list)
		}
		return offered
	} else if len(t.profile.Policy.Ask) > 0 {
		return slices.Concat([]tool{run, collect, list, get}, t.lifecycleTools(), t.workTools())
	}
	return slices.Concat([]tool{run, list, get}, t.lifecycleTools(), t.workTools())
}

func (t *tools) lifecycleTools() []tool {
	return []tool{
		{name: "create_sandbox", do: t.createSandbox, arguments: []string{"files", "requirements", "persistent", "from", "metadata", "env"},
			description: "Create a sandbox whose variables, processes and files last between calls: for work on a repository, or to load " +
				"a large file once and ask many questions. Its limits and network are run_code's."},
		{name: "list_sandboxes", do: t.listSandboxes, readOnly: true, arguments: []string{"metadata"},
			description: "List your sandboxes, with the commands that run in them, and your snapshots. Use it to find earlier work.",
			meanings:    map[string]string{"metadata": "Only the sandboxes that have each NAME=VALUE."}},
		{name: "manage_sandbox", do: t.manageSandbox, arguments: []string{"sandbox", "action", "minutes"}, required: 2,
			description: "Pause a sandbox with its processes and variables, resume it, extend its life, or snapshot the files of /workspace and ~."},
		{name: "delete_sandbox", do: t.deleteSandbox, arguments: []string{"sandbox"}, required: 1,
			description: "Delete a kept sandbox with its files, or a snapshot, once you are done with it.",
			meanings:    map[string]string{"sandbox": "The sandbox's ID, or the snapshot's."}},
	}
}

func (t *tools) workTools() []tool {
	return []tool{
		{name: "run_command", do: t.runCommand, arguments: []string{"sandbox", "command", "cwd", "background", "until", "wait"}, required: 2,
			description: fmt.Sprintf("Run a bash command in a kept sandbox, and get the last %d bytes of its output. Each has a new shell. "+
				"If it still runs after `wait`, it goes on, for follow_command. When it ends, so does all that it started: for a server, use `background`, not &. "+
				"Any command is killed after %g seconds. pip, npm and git reach only the hosts that run_code lists.", maxText, t.profile.Policy.Limits.Timeout.Seconds()),
			meanings: map[string]string{"wait": fmt.Sprintf("Seconds to wait for its end. The default and the most is %g; in the background, without `until`, the default is %g.",
				longestWait.Seconds(), backgroundWait.Seconds())}},
		{name: "follow_command", do: t.followCommand, arguments: []string{"sandbox", "run", "offset", "input", "close_input", "signal", "until", "wait"}, required: 2,
			description: "Get more of a command's output, after sending it any input or signal. The signal KILL ends it.",
			meanings: map[string]string{"run": "The ID from run_command.",
				"wait": fmt.Sprintf("Seconds to wait for its end, at most %g. Without `until`, the default is %g.", longestWait.Seconds(), followWait.Seconds())}},
		{name: "write_file", do: t.writeFile, arguments: []string{"sandbox", "path", "content"}, required: 3,
			description: "Create or overwrite a text file in a kept sandbox, with any folders above it."},
		{name: "edit_file", do: t.editFile, arguments: []string{"sandbox", "path", "old", "new"}, required: 4,
			description: "Replace an exact text in a kept sandbox's file. It must occur exactly once."},
		{name: "delete_file", do: t.deleteFile, arguments: []string{"sandbox", "path"}, required: 2,
			description: "Delete a file, or a folder with all in it, in a kept sandbox. It works on a full disk, where no command starts."},
		{name: "call_port", do: t.callPort, arguments: []string{"sandbox", "port", "path", "method", "headers", "body", "wait", "preview"}, required: 2,
			description: "Send an HTTP request or a WebSocket message to a server in a kept sandbox, and get its answer.",
			meanings: map[string]string{"path": "The path and query. The default is /.",
				"wait": fmt.Sprintf("Seconds to wait for the answer. The default and the most is %g.", longestWait.Seconds())}},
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
	lines = append(lines, t.describeNetwork())
	packages := "Python packages: those of the image, which importlib.metadata.distributions() lists"
	if len(policy.Packages) > 0 {
		packages += ", and " + strings.Join(policy.Packages, ", ")
	}
	if policy.Install {
		lines = append(lines, packages+". Name others in `requirements` or, in a kept sandbox, with %pip install.")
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

func (t *tools) describeNetwork() string {
	policy := t.profile.Policy
	hosts := slices.Clone(policy.Allow)
	for _, secret := range policy.Secrets {
		hosts = append(hosts, fmt.Sprintf("%s (send the variable %s in a header to authenticate)", secret.Host, secret.Name))
	}
	if !policy.HasNetwork() {
		return "There is no network."
	}
	return "The network reaches only these hosts, through the proxy in HTTPS_PROXY: " + cmp.Or(strings.Join(hosts, ", "), "none unasked") + "." + modeltext.Rules(policy)
}

func (t *tools) describeOutputs() string {
	if t.Save != nil {
		return "They are saved for the user."
	}
	return "get_file shows them."
}
