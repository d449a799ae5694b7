package api

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"strings"

	"github.com/glovebox/glovebox/internal/jsonshape"
	"github.com/glovebox/glovebox/internal/record/spool"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/sandbox"
)

// runForm documents the multipart form of a runRequest.
type runForm struct {
	Code         string   `json:"code,omitempty"`
	Files        []string `json:"files,omitempty" doc:"One part for each file, whose filename is its path."`
	Request      string   `json:"request,omitempty" doc:"Any of the JSON request's fields, as JSON."`
	Language     string   `json:"language,omitempty"`
	Stdin        string   `json:"stdin,omitempty"`
	Profile      string   `json:"profile,omitempty"`
	Params       string   `json:"params,omitempty" doc:"JSON."`
	Limits       string   `json:"limits,omitempty" doc:"JSON."`
	Env          string   `json:"env,omitempty" doc:"JSON."`
	Requirements []string `json:"requirements,omitempty"`
	Allow        []string `json:"allow,omitempty"`
	Ask          []string `json:"ask,omitempty"`
	Deny         []string `json:"deny,omitempty"`
}

func (in *runRequest) readForm(r *http.Request, boundary string, uploads *spool.Spool) error {
	body := Stream(r)
	form := multipart.NewReader(body, boundary)
	var parts []formPart
	names := 0
	for range maxParts {
		part, err := form.NextPart()
		if err == io.EOF { //nolint:errorlint // a wrapped one is a form that was cut short
			if _, err = io.Copy(io.Discard, body); err != nil { // the server notices a client leaving only after the end
				return Unreadable(err)
			}
			return in.decodeParts(r, parts)
		} else if err != nil {
			return Unreadable(err)
		}
		// FileName would drop the folders, and with them any "..", in silence.
		_, params, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
		if len(part.FormName())+len(params["filename"]) > maxPartName {
			return spec.Invalid("files", "a part's name is longer than %d bytes", maxPartName)
		}
		file, err := uploads.Add(strings.Clone(params["filename"]), part)
		if err != nil {
			return Unreadable(err)
		}
		parts, names = append(parts, formPart{strings.Clone(part.FormName()), file}), names+len(part.FormName())+len(file.Path)
		if err := ReserveForNames(r.Context(), len(parts), names); err != nil {
			return err
		}
	}
	return spec.Invalid("files", "a form may have fewer than %d parts", maxParts)
}

// formPart is a part of a form, in a spool.
type formPart struct {
	name string
	sandbox.File
}

func (p formPart) isFile() bool { return p.name == "files" || p.name == "file" }

// decodeParts waits for the memory that the parts other than files need.
func (in *runRequest) decodeParts(r *http.Request, parts []formPart) error {
	var size int64
	for _, part := range parts {
		if !part.isFile() {
			size += part.Size
		}
	}
	if size > smallBody {
		if err := reserveForBody(r.Context(), size); err != nil {
			return err
		}
	}
	for _, part := range parts {
		if err := in.decodePart(part); err != nil {
			return err
		}
		if len(in.Files)+len(in.Env)+len(in.Requirements)+len(in.Allow)+len(in.Ask)+len(in.Deny) > jsonshape.MaxItems {
			return spec.Invalid(part.name, "takes the form past %d items", jsonshape.MaxItems)
		}
	}
	return nil
}

func (in *runRequest) decodePart(part formPart) error {
	name := part.name
	if part.isFile() {
		in.Files = append(in.Files, inputFile{uploaded: &part.File})
		return nil
	}
	content, err := part.Reader()
	if err != nil {
		return err
	}
	defer content.Close()
	value, err := io.ReadAll(content)
	if err != nil {
		return err
	}
	switch name {
	case "request":
		uploaded := in.Files
		in.Files = nil
		err := decodeJSON(name, value, cmp.Or[any](in.outer, in))
		in.Files = append(uploaded, in.Files...)
		return err
	case "code":
		in.Code = new(string(value))
	case "language":
		in.Language = string(value)
	case "stdin":
		in.Stdin = string(value)
	case "profile":
		in.Profile = string(value)
	case "params":
		return decodeJSON(name, value, &in.Params)
	case "limits":
		return decodeJSON(name, value, &in.Limits)
	case "env":
		return decodeJSON(name, value, &in.Env)
	case "requirements":
		in.Requirements = append(in.Requirements, lines(value)...)
	case "allow":
		if in.Allow == nil { // an empty part means no host, and no part all of them
			in.Allow = []string{}
		}
		in.Allow = append(in.Allow, lines(value)...)
	case "ask":
		in.Ask = append(in.Ask, lines(value)...)
	case "deny":
		in.Deny = append(in.Deny, lines(value)...)
	default:
		return &sandbox.RequestError{Field: fmt.Sprintf("%.100q", name),
			Reason: "is not a field of this form; send code, files (a part for each), language, stdin, params, env, requirements, allow, ask, deny, profile, limits or request"}
	}
	return nil
}

// lines stops just past the most items that a form may have.
func lines(value []byte) (all []string) {
	for line := range bytes.FieldsFuncSeq(bytes.TrimPrefix(value, []byte("\ufeff")), func(r rune) bool { return r == '\r' || r == '\n' }) {
		if all = append(all, string(line)); len(all) > jsonshape.MaxItems {
			break
		}
	}
	return all
}
