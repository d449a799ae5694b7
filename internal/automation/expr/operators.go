package expr

import (
	"cmp"
	"math"
	"math/big"
	"slices"
	"strings"
	"time"
)

// maxBits is about maxDigits.
const maxBits = 14280

// integer returns v as a big integer that must not be changed. As in Python, a
// boolean is one.
func integer(v Value) (*big.Int, bool) {
	switch v := v.(type) {
	case bool:
		if v {
			return big.NewInt(1), true
		}
		return new(big.Int), true
	case int64:
		return big.NewInt(v), true
	case *big.Int:
		return v, true
	}
	return nil, false
}

func isNumber(v Value) bool { return TypeName(v) == "number" || TypeName(v) == "boolean" }

func toFloat(v Value) float64 {
	if n, ok := integer(v); ok {
		f, _ := n.Float64()
		return finite(f)
	}
	return as[float64](v)
}

func finite(f float64) float64 {
	if math.IsInf(f, 0) || math.IsNaN(f) {
		panic(mismatch("the number is out of range"))
	}
	return f
}

func fromInteger(n *big.Int) Value {
	if n.IsInt64() {
		return n.Int64()
	}
	if n.BitLen() > maxBits {
		panic(mismatch("the number is out of range"))
	}
	return n
}

func (e *Evaluator) unary(operator string, v Value) Value {
	switch {
	case operator == "not" || operator == "!":
		return !Truthy(v)
	case !isNumber(v):
		panic(typeError{"cannot apply " + operator + " to " + TypeName(v), true})
	case operator == "-":
		return e.binary("*", int64(-1), v)
	}
	return e.binary("*", int64(1), v)
}

func (e *Evaluator) binary(operator string, a, b Value) Value {
	if isNumber(a) && isNumber(b) {
		if !Truthy(b) && (operator == "/" || operator == "//" || operator == "%") {
			panic(mismatch("division by zero"))
		}
		x, xWhole := integer(a)
		y, yWhole := integer(b)
		if e.spend(8 * (Size(a) + Size(b))); xWhole && yWhole && operator != "/" && (operator != "**" || y.Sign() >= 0) {
			v := fromInteger(integerArithmetic(operator, x, y))
			e.spend(8 * Size(v))
			return v
		}
		return finite(floatArithmetic(operator, toFloat(a), toFloat(b)))
	}
	kinds := TypeName(a) + " " + operator + " " + TypeName(b)
	switch kinds {
	case "string + string":
		e.allocate(Size(a) + Size(b))
		return a.(string) + b.(string)
	case "array + array":
		return e.add(a.(*List), e.sequence(b)...)
	case "string * number", "array * number":
		return e.repeat(a, as[int64](b))
	case "number * string", "number * array":
		return e.repeat(b, as[int64](a))
	}
	panic(typeError{"cannot compute " + kinds, strings.Contains(kinds, "string") && operator != "+" && operator != "*"})
}

func (e *Evaluator) repeat(v Value, times int64) Value {
	if !Truthy(v) {
		return v
	}
	times = min(max(times, 0), MaxSize+1)
	checkSize(Size(v))
	e.allocate((Size(v) - 2) * times)
	if s, ok := v.(string); ok {
		return strings.Repeat(s, int(times))
	}
	e.spend(e.length(v) * times * stepCost)
	return NewList(slices.Repeat(v.(*List).items, int(times))...)
}

func integerArithmetic(operator string, x, y *big.Int) *big.Int {
	z := new(big.Int)
	switch operator {
	case "+":
		return z.Add(x, y)
	case "-":
		return z.Sub(x, y)
	case "*":
		return z.Mul(x, y)
	case "**":
		if y.BitLen() > 31 || int64(x.BitLen()-1)*y.Int64() > maxBits {
			panic(mismatch("the number is out of range"))
		}
		return z.Exp(x, y, nil)
	}
	// Python rounds a quotient towards minus infinity.
	quotient, rest := z.QuoRem(x, y, new(big.Int))
	if rest.Sign()*y.Sign() < 0 {
		quotient.Sub(quotient, big.NewInt(1))
		rest.Add(rest, y)
	}
	if operator == "%" {
		return rest
	}
	return quotient
}

func floatArithmetic(operator string, x, y float64) float64 {
	switch operator {
	case "+":
		return x + y
	case "-":
		return x - y
	case "*":
		return x * y
	case "/":
		return x / y
	case "**":
		return math.Pow(x, y)
	}
	rest := math.Mod(x, y)
	if rest == 0 {
		rest = math.Copysign(0, y)
	} else if (rest < 0) != (y < 0) {
		rest += y
	}
	if operator == "%" {
		return rest
	}
	return math.Round((x - rest) / y)
}

func (e *Evaluator) holds(operator string, a, b Value) bool {
	switch operator {
	case "==", "!=":
		return e.equal(a, b) == (operator == "==")
	case "in", "not in":
		return e.contains(b, a) == (operator == "in")
	case "<":
		return e.compare(a, b) < 0
	case "<=":
		return e.compare(a, b) <= 0
	case ">":
		return e.compare(a, b) > 0
	}
	return e.compare(a, b) >= 0
}

func (e *Evaluator) contains(whole, part Value) bool {
	switch whole := whole.(type) {
	case string:
		e.spend(int64(len(whole)))
		return strings.Contains(whole, as[string](part))
	case *Object:
		_, ok := e.item(whole, part)
		return ok
	}
	return slices.ContainsFunc(as[*List](whole).items, func(v Value) bool { return e.equal(v, part) })
}

func (e *Evaluator) equal(a, b Value) bool {
	e.spend(stepCost / 8)
	switch x := a.(type) {
	case nil:
		return b == nil
	case *List:
		y, ok := b.(*List)
		return ok && slices.EqualFunc(x.items, y.items, e.equal)
	case *Object:
		y, ok := b.(*Object)
		if !ok || x.Len() != y.Len() {
			return false
		}
		for key, v := range x.All() {
			if w, ok := e.item(y, key); !ok || !e.equal(v, w) {
				return false
			}
		}
		return true
	}
	return (TypeName(a) == TypeName(b) || isNumber(a) && isNumber(b)) && e.compare(a, b) == 0
}

func (e *Evaluator) compare(a, b Value) int {
	e.spend(stepCost / 8)
	switch kind := TypeName(a); {
	case isNumber(a) && isNumber(b):
		return e.compareNumbers(a, b)
	case kind != TypeName(b):
	case kind == "string":
		e.spend(min(Size(a), Size(b)) / 8)
		return strings.Compare(a.(string), b.(string))
	case kind == "date":
		return a.(time.Time).Compare(b.(time.Time))
	case kind == "array":
		return slices.CompareFunc(a.(*List).items, b.(*List).items, e.compare)
	}
	panic(mismatch("cannot compare %s with %s", TypeName(a), TypeName(b)))
}

func (e *Evaluator) compareNumbers(a, b Value) int {
	switch x := a.(type) {
	case int64:
		if y, ok := b.(int64); ok {
			return cmp.Compare(x, y)
		}
	case float64:
		if y, ok := b.(float64); ok {
			return cmp.Compare(x, y)
		}
	}
	e.spend(stepCost + Size(a) + Size(b))
	return exact(a).Cmp(exact(b))
}

func exact(v Value) *big.Float {
	if n, ok := integer(v); ok {
		return new(big.Float).SetInt(n)
	}
	return big.NewFloat(as[float64](v))
}
