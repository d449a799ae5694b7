package spec

import "fmt"

// RequestError says that a request or its policy is malformed or past a limit.
type RequestError struct {
	// Field is the part at fault, as JSON names it, such as "files" or "limits.cpus".
	Field  string
	Reason string
}

func (e *RequestError) Error() string { return e.Field + ": " + e.Reason }

// RefusedError says that this host cannot give the sandbox that the policy asks for.
type RefusedError struct {
	Cause string
	Fix   string
	kind  error
}

// Refuse returns a refusal that errors.Is matches with kind, so that no caller needs to read its text.
func Refuse(kind error, cause, fix string) *RefusedError {
	return &RefusedError{Cause: cause, Fix: fix, kind: kind}
}

// Is reports whether the refusal is of that kind.
func (e *RefusedError) Is(kind error) bool { return e.kind != nil && kind == e.kind }

func (e *RefusedError) Error() string { return e.Cause + "; " + e.Fix }

// Invalid returns a *RequestError about a field.
func Invalid(field, format string, args ...any) error {
	return &RequestError{Field: field, Reason: fmt.Sprintf(format, args...)}
}
