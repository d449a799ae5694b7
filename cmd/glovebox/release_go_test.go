//go:build linux

package main

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/glovebox/glovebox/sandbox"
)

// The names that package sandbox exported in the release. If one goes, this file no longer compiles.
var (
	releasedTypes = map[reflect.Type]string{
		reflect.TypeFor[sandbox.Config]():        "Config",
		reflect.TypeFor[sandbox.Connection]():    "Connection",
		reflect.TypeFor[sandbox.Display]():       "Display",
		reflect.TypeFor[sandbox.Exception]():     "Exception",
		reflect.TypeFor[sandbox.File]():          "File",
		reflect.TypeFor[sandbox.Index]():         "Index",
		reflect.TypeFor[sandbox.Install]():       "Install",
		reflect.TypeFor[sandbox.Isolation]():     "Isolation",
		reflect.TypeFor[sandbox.Kept]():          "Kept",
		reflect.TypeFor[sandbox.Limits]():        "Limits",
		reflect.TypeFor[sandbox.Network]():       "Network",
		reflect.TypeFor[sandbox.Package]():       "Package",
		reflect.TypeFor[sandbox.PackageChange](): "PackageChange",
		reflect.TypeFor[sandbox.Phase]():         "Phase",
		reflect.TypeFor[sandbox.Policy]():        "Policy",
		reflect.TypeFor[sandbox.Provenance]():    "Provenance",
		reflect.TypeFor[sandbox.RefusedError]():  "RefusedError",
		reflect.TypeFor[sandbox.Request]():       "Request",
		reflect.TypeFor[sandbox.RequestError]():  "RequestError",
		reflect.TypeFor[sandbox.Result]():        "Result",
		reflect.TypeFor[sandbox.Runner]():        "Runner",
		reflect.TypeFor[sandbox.Secret]():        "Secret",
		reflect.TypeFor[sandbox.Status]():        "Status",
		reflect.TypeFor[sandbox.Usage]():         "Usage",
	}
	releasedFunctions = map[string]any{"Cut": sandbox.Cut, "New": sandbox.New, "Standard": sandbox.Standard, "Strict": sandbox.Strict}
	releasedVariables = map[string]any{"ErrBusy": &sandbox.ErrBusy, "ErrGone": &sandbox.ErrGone}
	releasedConstants = map[string]any{
		"Native": sandbox.Native, "GVisor": sandbox.GVisor, "Docker": sandbox.Docker,
		"Python": sandbox.Python, "Node": sandbox.Node, "Shell": sandbox.Shell,
		"SharedKernel": sandbox.SharedKernel, "SeparateKernel": sandbox.SeparateKernel,
		"PhaseInstall": sandbox.PhaseInstall, "PhaseStart": sandbox.PhaseStart,
		"PhaseLoad": sandbox.PhaseLoad, "PhaseExecute": sandbox.PhaseExecute,
		"StatusOK": sandbox.StatusOK, "StatusError": sandbox.StatusError, "StatusTimeout": sandbox.StatusTimeout,
		"StatusOutOfMemory": sandbox.StatusOutOfMemory, "StatusInstallFailed": sandbox.StatusInstallFailed,
		"StatusCanceled": sandbox.StatusCanceled, "StatusInterrupted": sandbox.StatusInterrupted,
		"StatusQueued": sandbox.StatusQueued, "StatusRunning": sandbox.StatusRunning,
		"StatusPending": sandbox.StatusPending, "StatusRefused": sandbox.StatusRefused,
	}
)

// describeGoAPI says what each released name is today, and what fields and methods its types have.
func describeGoAPI() map[string]any {
	api := map[string]any{}
	for name, function := range releasedFunctions {
		api[name] = typeName(reflect.TypeOf(function))
	}
	for name, address := range releasedVariables {
		api[name] = "var " + typeName(reflect.TypeOf(address).Elem())
	}
	for name, value := range releasedConstants {
		api[name] = fmt.Sprintf("const %s = %q", typeName(reflect.TypeOf(value)), value)
	}
	for t, name := range releasedTypes {
		api[name] = "type " + underlyingName(t)
		// The value's methods come second, so that a method has a pointer receiver only if it needs one.
		for _, receiver := range []reflect.Type{reflect.PointerTo(t), t} {
			for method := range receiver.Methods() {
				api[name+"."+method.Name] = typeName(method.Type)
			}
		}
		if t.Kind() != reflect.Struct {
			continue
		}
		opaque := false
		for _, field := range reflect.VisibleFields(t) {
			if opaque = opaque || !field.IsExported(); field.IsExported() {
				api[name+"."+field.Name] = strings.TrimSpace(typeName(field.Type) + " " + field.Tag.Get("json"))
			}
		}
		if t.Comparable() && !opaque {
			api[name+" == "+name] = "allowed"
		}
	}
	return api
}

// typeName spells a type with the released names, whichever package an alias leads to.
func typeName(t reflect.Type) string {
	if name, released := releasedTypes[t]; released {
		return name
	}
	if t.Name() != "" {
		return t.String()
	}
	return underlyingName(t)
}

func underlyingName(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Pointer:
		return "*" + typeName(t.Elem())
	case reflect.Slice:
		return "[]" + typeName(t.Elem())
	case reflect.Map:
		return "map[" + typeName(t.Key()) + "]" + typeName(t.Elem())
	case reflect.Chan:
		return t.ChanDir().String() + " " + typeName(t.Elem())
	case reflect.Func:
		var in, out []string
		for parameter := range t.Ins() {
			in = append(in, typeName(parameter))
		}
		if t.IsVariadic() {
			in[len(in)-1] = "..." + strings.TrimPrefix(in[len(in)-1], "[]")
		}
		for result := range t.Outs() {
			out = append(out, typeName(result))
		}
		return fmt.Sprintf("func(%s) (%s)", strings.Join(in, ", "), strings.Join(out, ", "))
	default:
		return t.Kind().String()
	}
}
