package expr

import (
	"errors"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// byPath names a function that no source text can.
const byPath = "by path"

type builtin func(e *Evaluator, args []Value) Value

// function returns nil for an unknown name.
func function(name string) builtin { return functions()[name] }

var functions = sync.OnceValue(func() map[string]builtin {
	table := map[string]builtin{
		"str":   func(e *Evaluator, a []Value) Value { return e.text(argument(a, 0)) },
		"int":   func(e *Evaluator, a []Value) Value { return truncate(e.number(argument(a, 0), ".eE")) },
		"float": func(e *Evaluator, a []Value) Value { return toFloat(e.number(argument(a, 0), "")) },
		"bool":  func(_ *Evaluator, a []Value) Value { return Truthy(argument(a, 0)) },
		"len":   func(e *Evaluator, a []Value) Value { return e.length(argument(a, 0)) },
		"array": func(_ *Evaluator, a []Value) Value { return NewList(a...) },
		"list":  func(e *Evaluator, a []Value) Value { return NewList(e.sequence(optional[Value](a, 0, ""))...) },
		"min":   func(e *Evaluator, a []Value) Value { return slices.MinFunc(e.candidates(a), e.compare) },
		"max":   func(e *Evaluator, a []Value) Value { return slices.MaxFunc(e.candidates(a), e.compare) },
		"join":  func(e *Evaluator, a []Value) Value { return e.join(e.sequence(argument(a, 1)), required[string](a, 0)) },
		"rand":  func(*Evaluator, []Value) Value { return rand.Float64() },
		"randint": func(_ *Evaluator, a []Value) Value {
			return randomBetween(0, required[int64](a, 0)-1)
		},
		"randomInt": func(_ *Evaluator, a []Value) Value {
			return randomBetween(optional(a, 0, int64(0)), optional(a, 1, int64(100)))
		},
		"concat": func(e *Evaluator, a []Value) Value {
			return e.join(slices.DeleteFunc(a, func(v Value) bool { return v == nil }), "")
		},
		"sorted": func(e *Evaluator, a []Value) Value {
			items := e.sequence(argument(a, 0))
			return e.sort(items, items, optional(a, 1, false))
		},
		"abs": (*Evaluator).abs, "round": (*Evaluator).round, "sum": (*Evaluator).sum, "dict": (*Evaluator).dict,
		"range": (*Evaluator).between, "Date": (*Evaluator).date, byPath: (*Evaluator).byPath,
	}
	for _, name := range []string{"notNull", "get", "split", "replace", "regexReplace", "hash", "base64Encode", "base64Decode"} {
		table[name] = func(e *Evaluator, a []Value) Value { return e.invoke(argument(a, 0), name, a[1:]) }
	}
	for _, name := range []string{"upper", "lower", "strip", "capitalize", "title", "toJson"} {
		table[name] = func(e *Evaluator, a []Value) Value {
			if s, ok := argument(a, 0).(string); ok {
				return e.invoke(s, name, a[1:])
			}
			return a[0]
		}
	}
	return table
})

func (e *Evaluator) call(n *node) Value {
	f := function(n.text)
	if f == nil {
		panic(mismatch("there is no function %.40s", n.text))
	}
	args := e.all(n.args)
	if n.text != "dict" {
		return f(e, args)
	}
	unnamed := len(args) - len(n.words)
	o := f(e, args[:unnamed]).(*Object)
	for i, key := range n.words {
		e.set(o, key, args[unnamed+i])
	}
	return o
}

func (e *Evaluator) dict(args []Value) Value {
	from := optional[Value](args, 0, NewList())
	if o, ok := from.(*Object); ok {
		from = e.entries(o)
	}
	o := NewObject()
	for _, entry := range e.sequence(from) {
		pair := e.unpack(entry, 2)
		e.set(o, pair[0], pair[1])
	}
	return o
}

// number reads a string as a number that has none of the forbidden characters.
func (e *Evaluator) number(v Value, forbidden string) Value {
	s, ok := v.(string)
	if !ok {
		return v
	}
	e.spend(16 * int64(len(s)))
	n, err := parseNumber(strings.TrimSpace(s))
	if err != nil || strings.ContainsAny(s, forbidden) {
		panic(mismatch("cannot convert %.40q", s))
	}
	return n
}

func truncate(v Value) Value {
	n, _ := exact(v).Int(nil)
	return fromInteger(n)
}

func (e *Evaluator) abs(args []Value) Value {
	if e.compare(argument(args, 0), int64(0)) < 0 {
		return e.unary("-", args[0])
	}
	return args[0]
}

func (e *Evaluator) round(args []Value) Value {
	v, places := argument(args, 0), min(max(optional(args, 1, int64(0)), -400), 400)
	e.steps(16 + int(max(places, -places)+Size(v)))
	x, _ := exact(v).Rat(nil)
	unit, _ := new(big.Rat).SetString("1e" + strconv.FormatInt(-places, 10))
	x.Quo(x, unit)
	units, rest := new(big.Int).DivMod(x.Num(), x.Denom(), new(big.Int))
	if half := rest.Lsh(rest, 1).Cmp(x.Denom()); half > 0 || half == 0 && units.Bit(0) == 1 {
		units.Add(units, big.NewInt(1))
	}
	x.Mul(new(big.Rat).SetInt(units), unit)
	if _, isFloat := v.(float64); isFloat && len(args) > 1 {
		f, _ := x.Float64()
		return finite(f)
	}
	return fromInteger(x.Num())
}

// sum carries the rounding error of floats along, as Python has since 3.12.
func (e *Evaluator) sum(args []Value) Value {
	total, lost := optional[Value](args, 1, int64(0)), 0.0
	for _, v := range e.sequence(argument(args, 0)) {
		next := e.binary("+", total, v)
		if f, ok := next.(float64); ok {
			large, small := toFloat(total), toFloat(v)
			if math.Abs(large) < math.Abs(small) {
				large, small = small, large
			}
			lost += large - f + small
		}
		total = next
	}
	if f, ok := total.(float64); ok {
		return finite(f + lost)
	}
	return total
}

func (e *Evaluator) candidates(args []Value) []Value {
	if len(args) == 1 {
		args = e.sequence(args[0])
	}
	if len(args) == 0 {
		panic(mismatch("there is nothing to choose from"))
	}
	return args
}

func (e *Evaluator) between(args []Value) Value {
	from, fromWhole := optional[Value](args, 0, nil).(int64)
	to, toWhole := optional[Value](args, 1, nil).(int64)
	if len(args) != 2 || !fromWhole || !toWhole || to < from {
		panic(fatal{errors.New("range(a, b) needs two integers, with a no greater than b")})
	}
	e.spend(int64(min(uint64(to-from), budget)) * stepCost)
	items := make([]Value, to-from)
	for i := range items {
		items[i] = from + int64(i)
	}
	return NewList(items...)
}

func randomBetween(low, high int64) Value {
	if high < low || high-low+1 <= 0 {
		panic(mismatch("cannot choose a number from %d to %d", low, high))
	}
	return low + rand.Int64N(high-low+1)
}

// byPath follows keys that came as data, such as "item.price" or "price".
func (e *Evaluator) byPath(args []Value) Value {
	v, path := args[0], required[string](args, 1)
	if path == "item" {
		return v
	}
	for key := range strings.SplitSeq(strings.TrimPrefix(path, "item."), ".") {
		e.spend(stepCost + int64(len(key)))
		var ok bool
		if v, ok = e.property(v, key); !ok {
			panic(mismatch("an item has no %.40q (text from data is read as a path, never as an expression)", path))
		}
	}
	return v
}
