package expr

type kind int

const (
	kindLiteral  kind = iota // value
	kindName                 // text
	kindWord                 // text: a lone word with no dollar sign, which may be prose
	kindLocal                // text: item, or the variable of a comprehension
	kindSpan                 // args[0]; a type error inside gives null
	kindMember               // args[0].text
	kindIndex                // args[0][args[1]]
	kindSlice                // args[0][args[1]:args[2]:args[3]]
	kindCall                 // text(args), the last of them named by words
	kindMethod               // args[0].text(args[1:])
	kindEach                 // args[0].text(args[1], args[2:]), where args[1] sees item
	kindUnary                // text args[0]
	kindBinary               // args[0] text args[1]
	kindLogic                // args[0] text args[1]
	kindCompare              // args[0] words[0] args[1] words[1] ...
	kindChoice               // args[0] ? args[1] : args[2]
	kindList                 // [args]
	kindObject               // {args[0]: args[1], ...}
	kindFor                  // [args[1] for words in args[0] if args[2]], flattened if text is set
	kindTemplate             // args, rendered and joined
	kindEither               // args[0], or the template args[1] if it proves to be prose
)

type node struct {
	kind   kind
	text   string
	words  []string
	value  Value
	args   []*node
	source string // as written, for spans and warnings
}

func literal(v Value) *node { return &node{kind: kindLiteral, value: v} }

// walk visits n and, while visit returns true, what is below it.
func (n *node) walk(visit func(*node) bool) {
	if visit(n) {
		for _, arg := range n.args {
			arg.walk(visit)
		}
	}
}
