package config

import (
	"encoding"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// wrongType returns what a key of a well-formed file should have held, or nil if every value has the right
// type. The decoder finds the same mistakes, but words them with the names of Go's types.
func wrongType(key string, value any, t reflect.Type) error {
	if t.Kind() == reflect.Pointer {
		return wrongType(key, value, t.Elem())
	}
	table, isTable := value.(map[string]any)
	list, isList := value.([]any)
	var want string
	switch {
	case t.Kind() == reflect.Slice && isList:
		for _, item := range list {
			if err := wrongType("each item of "+key, item, t.Elem()); err != nil {
				return err
			}
		}
		return nil
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Struct:
		want = "a list of tables, each under [[" + key + "]]"
	case t.Kind() == reflect.Slice:
		want = `a list, such as ["a", "b"]`
	case (t.Kind() == reflect.Map || t.Kind() == reflect.Struct) && t != reflect.TypeFor[Duration]():
		if want = "a table, under [" + key + "]"; isTable {
			return wrongMember(key, table, t)
		}
	default:
		return wrongScalar(key, value, t)
	}
	return fmt.Errorf("%s must be %s", key, want)
}

func wrongMember(key string, table map[string]any, t reflect.Type) error {
	for _, name := range slices.Sorted(maps.Keys(table)) {
		var member reflect.Type
		if t.Kind() == reflect.Map {
			member = t.Elem()
		} else {
			for _, field := range reflect.VisibleFields(t) {
				if strings.EqualFold(field.Tag.Get("toml"), name) {
					member = field.Type
				}
			}
		}
		if member == nil { // an unknown key, which the decoder names well
			continue
		}
		if err := wrongType(strings.TrimPrefix(strings.TrimPrefix(key, "each item of ")+"."+name, "."), table[name], member); err != nil {
			return err
		}
	}
	return nil
}

func wrongScalar(key string, value any, t reflect.Type) error {
	whole, isWhole := value.(int64)
	_, isText := value.(string)
	var want string
	switch parser, parses := reflect.New(t).Interface().(encoding.TextUnmarshaler); {
	case parses:
		if err := parser.UnmarshalText(fmt.Append(nil, value)); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	case t.Kind() == reflect.String && !isText:
		want = "text in quotes"
	case t.Kind() == reflect.Bool && value != true && value != false:
		want = "true or false, without quotes"
	case t.Kind() == reflect.Float64 && !isWhole && reflect.TypeOf(value) != t:
		want = "a number, without quotes"
	case reflect.Zero(t).CanInt() && !isWhole:
		want = "a whole number, without quotes"
	case reflect.Zero(t).CanUint() && (!isWhole || whole < 0 || t.OverflowUint(uint64(whole))):
		want = fmt.Sprintf("a whole number from 0 to %d, without quotes", 1<<t.Bits()-1)
	}
	if want == "" {
		return nil
	}
	return fmt.Errorf("%s must be %s", key, want)
}
