package node

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/glovebox/glovebox/internal/automation/agent"
	"github.com/glovebox/glovebox/internal/automation/expr"
	"github.com/glovebox/glovebox/sandbox"
)

const maxTools = 128

func compileAgent(s *Settings) *Node {
	for _, key := range []string{"mcpConnections", "subAgentLabels", "subWorkflowIds", "persistentMemoryEnabled"} {
		if expr.Truthy(s.Value(key)) {
			s.fail(key, "is not supported")
		}
	}
	if len(s.Objects("tools"))+len(s.Objects("skills")) > maxTools {
		s.fail("tools", "there are more than %d tools and skills", maxTools)
		return nil
	}
	m := readModelNode(s)
	m.isAgent = true
	m.agent.MaxTurns = int(s.Number("maxToolIterations", agent.DefaultTurns, 1, 1000))
	if m.review {
		m.agent.Tools = append(m.agent.Tools, agent.Review())
	}
	timeout := s.Number("toolTimeoutSeconds", 30, 0.001, 86400)
	// add reads one entry, and refuses the node under the entry's name.
	add := func(key string, data *expr.Object, read func(*Settings) *agent.Tool, network bool) {
		entry := &Settings{Data: data}
		entry.checkGateSpelling()
		if tool := read(entry); tool != nil {
			tool.Grant = readGrant(entry, timeout, network)
			if slices.ContainsFunc(m.agent.Tools, func(t *agent.Tool) bool { return t.Name == tool.Name }) || len(m.agent.Tools) == maxTools {
				s.fail(key, "there are two tools named %s, or more than %d tools", tool.Name, maxTools)
				return
			}
			m.agent.Tools, m.acts = append(m.agent.Tools, tool), m.acts || data != nil
		}
		if entry.Err() != nil {
			s.fail(key, "%w", entry.Err())
		}
	}
	for i, data := range s.Objects("tools") {
		add(fmt.Sprintf("tools[%d]", i), data, readPythonTool, false)
	}
	for i, data := range s.Objects("skills") {
		add(fmt.Sprintf("skills[%d]", i), data, m.readSkill, true)
	}
	// A file's own tool of this name takes the place of the built-in one.
	taken := slices.ContainsFunc(m.agent.Tools, func(t *agent.Tool) bool { return t.Name == agent.RunCodeName })
	if data, set := s.Value("runCode").(*expr.Object); set || s.Bool("runCode", true) && !taken {
		add("runCode", data, func(*Settings) *agent.Tool { return agent.RunCode(nil) }, false)
	}
	m.agent.ToolsOptional = m.review || !m.acts
	return m.compile(s)
}

func readGrant(s *Settings, timeout float64, network bool) agent.Grant {
	return agent.Grant{
		Network: s.Bool("allowNetwork", network), Gated: s.Bool("requireApproval", false),
		Requirements: requirementLines(s.String("requirements", "")),
		Timeout:      time.Duration(s.Number("timeoutSeconds", timeout, 0.001, 86400) * float64(time.Second)),
	}
}

func readPythonTool(s *Settings) *agent.Tool {
	const letters = "_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	name, code, parameters := s.String("name", ""), s.String("code", ""), schema(s, "parameters")
	switch {
	case name == "" || len(name) > 64 || strings.Trim(name, letters) != "":
		s.fail("name", "must be the name of a Python function: up to 64 letters, digits and underscores")
	case name == agent.ReviewName:
		s.fail("name", "is that of a built-in tool; set hitlEnabled to get it")
	case strings.TrimSpace(code) == "":
		s.fail("code", "is blank; write a Python function %s", name)
	}
	if len(parameters) <= len("{}") {
		parameters = json.RawMessage(`{"type":"object","properties":{}}`)
	}
	return agent.Python(name, s.String("description", ""), parameters, code)
}

// readSkill returns nil for a skill that is only instructions.
func (m *modelNode) readSkill(s *Settings) *agent.Tool {
	name := s.String("name", s.String("id", ""))
	if name == "" {
		s.fail("name", "is missing")
	}
	m.skills, m.skillsText = append(m.skills, name), m.skillsText+s.String("content", "")+"\n\n"
	var files []sandbox.File
	for _, data := range s.Objects("files") {
		file := &Settings{Data: data}
		path, content := strings.TrimPrefix(file.String("path", ""), "./"), []byte(file.String("content", ""))
		err := file.Err()
		if encoding := file.String("encoding", "text"); encoding == "base64" {
			content, err = base64.StdEncoding.DecodeString(string(content))
		} else if encoding != "text" {
			s.fail("files", `%.80q: the encoding must be "text" or "base64"`, path)
		}
		if err != nil {
			s.fail("files", "%.80q: %w", path, err)
		}
		if !fs.ValidPath(path) || path == "." {
			s.fail("files", "%.80q is not a path inside the skill", path)
		}
		files = append(files, sandbox.File{Path: path, Content: content})
	}
	return agent.Skill(name, files)
}
