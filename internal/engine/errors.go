package engine

import (
	"errors"
	"fmt"
	"path"

	"github.com/glovebox/glovebox/internal/spec"
)

// ErrNoProgram matches the error, from Engine.Start or from Box.Failure, for a
// sandbox that has no Argv[0] to start. That error is also a *spec.RefusedError.
var ErrNoProgram = errors.New("the image has no such program")

// NoProgramError is a refusal that matches ErrNoProgram.
type NoProgramError struct{ *spec.RefusedError }

func (e NoProgramError) Unwrap() []error { return []error{e.RefusedError, ErrNoProgram} }

// NoProgram is the usual refusal for an image that lacks the init's interpreter.
func NoProgram(launch Spec) error {
	cause := fmt.Sprintf("the image %s has no %s", launch.Image.Name, launch.Argv[0])
	if !path.IsAbs(launch.Argv[0]) {
		cause += " on its PATH"
	}
	return NoProgramError{&spec.RefusedError{Cause: cause, Fix: "use one that has, such as python:3.12-slim"}}
}
