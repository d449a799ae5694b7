package mcp

import (
	"cmp"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

type schema struct {
	Type        string            `json:"type"`
	Description string            `json:"description,omitempty"`
	Enum        []string          `json:"enum,omitempty"`
	Items       *schema           `json:"items,omitempty"`
	Properties  map[string]schema `json:"properties,omitempty"`
	Required    []string          `json:"required,omitempty"`
}

func word(description string) schema   { return schema{Type: "string", Description: description} }
func flag(description string) schema   { return schema{Type: "boolean", Description: description} }
func number(description string) schema { return schema{Type: "integer", Description: description} }

func words(description string) schema {
	return schema{Type: "array", Items: &schema{Type: "string"}, Description: description}
}

// schemas has every argument's. They use only the plain parts of JSON Schema, since some model vendors refuse the rest.
func (t *tools) schemas() map[string]schema {
	files := "Files to put in /workspace, each with its content."
	if len(t.Read) > 0 {
		files = "Files to put in /workspace. To pass one of the user's, give only its path, which must be in " + t.Read.String() +
			". A path relative to that is the same in /workspace; an absolute one leaves only its last part."
	}
	return map[string]schema{
		"code":         word("The whole program."),
		"language":     {Type: "string", Enum: []string{"python", "node", "typescript", "bash", "sh"}, Description: "The default is python. For a shell, use bash."},
		"stdin":        word("The code's standard input. Not in a kept sandbox."),
		"requirements": words("Python packages to install first, as pip names them."),
		"sandbox":      word("A kept sandbox's ID, from create_sandbox."),
		"run":          word("A run's ID, from run_code."),
		"path":         word("The file's path, relative to " + t.workspace() + " or, in a kept sandbox, below ~."),
		"files": {Type: "array", Description: files, Items: &schema{Type: "object", Required: []string{"path"}, Properties: map[string]schema{
			"path": word("Such as data.csv."), "content": word("The file's text."), "content_base64": word("Its bytes, if it is not text."),
		}}},

		"persistent": flag("Keep the files of /workspace and ~ on disk, where they outlast idleness and restarts. Use it for a repository."),
		"from":       word("A snapshot's ID, to start with its files."),
		"metadata":   words("Labels, each NAME=VALUE, by which list_sandboxes finds it."),
		"env":        words("Environment variables, each NAME=VALUE."),
		"action":     {Type: "string", Enum: []string{"pause", "resume", "extend", "snapshot"}},
		"minutes":    number("For extend: how long from now it must last."),

		"command":     word("Text for bash."),
		"cwd":         word("The folder to run in. The default is " + t.workspace() + "."),
		"background":  flag("For a server, or a command that you will give input. Otherwise its input is empty."),
		"until":       word("Answer as soon as the output has this text."),
		"wait":        {Type: "number"},
		"offset":      number("From the last answer, to get only what is new."),
		"input":       word("Text for a background command's input, with any newline."),
		"close_input": flag("End its input."),
		"signal":      word("Such as INT, TERM or KILL."),

		"first_line": number("Show from this line on, counting from 1."),
		"last_line":  number("The last line to show."),
		"content":    word("The whole text."),
		"old":        word("The text to replace, white space included."),
		"new":        word("The text to put in its place."),

		"summary": word("What you changed and why, for the reviewer."),

		"port":    number("The port inside the sandbox."),
		"method":  word("The default is GET. WEBSOCKET sends `body` as a message, and gets the replies."),
		"headers": words("Each NAME=VALUE."),
		"body":    word("The text to send."),
		"preview": flag("Send nothing, and get a link that opens the port in the user's browser."),
	}
}

func (t *tools) declare(tool tool, known map[string]schema) *sdk.Tool {
	input := schema{Type: "object", Properties: map[string]schema{}, Required: tool.arguments[:tool.required]}
	for _, name := range tool.arguments {
		argument := known[name]
		argument.Description = cmp.Or(tool.meanings[name], argument.Description)
		input.Properties[name] = argument
	}
	policy := t.profile.Policy
	return &sdk.Tool{Name: tool.name, Description: tool.description, InputSchema: input, Annotations: &sdk.ToolAnnotations{
		ReadOnlyHint: tool.readOnly, OpenWorldHint: new(!tool.readOnly && (policy.Install || policy.HasNetwork())),
	}}
}
