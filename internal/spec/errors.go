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
}

func (e *RefusedError) Error() string { return e.Cause + "; " + e.Fix }

// Invalid returns a *RequestError about a field.
func Invalid(field, format string, args ...any) error {
	return &RequestError{Field: field, Reason: fmt.Sprintf(format, args...)}
}
