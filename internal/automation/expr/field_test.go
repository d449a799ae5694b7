package expr

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func testScope(t testing.TB) *Object {
	t.Helper()
	v, err := Decode([]byte(`{
	  "order": {"who": "Inès Roy", "count": 3, "price": 1.5, "paid": false, "note": null, "sizes": [8, 6], "none": [],
	    "lines": [{"sku": "a", "qty": 40}, {"sku": "b", "qty": 95}], "tags": {"gift": true}, "ship-to": "Oslo",
	    "from": "web", "items": [1], "length": 99, "by": "item.qty", "hostile": "\" + $secret + \"", "code": "len(secret)"},
	  "secret": "s3cret", "count": 3, "item": "of the loop", "input": {"count": 3, "only": 1}, "global": {"x": 1}}`))
	if err != nil {
		t.Fatal(err)
	}
	return v.(*Object).Set("now", time.Date(2024, 1, 31, 15, 4, 5, 0, time.UTC))
}

// fieldCases give each result as JSON, followed by "!" if a warning is due.
var fieldCases = map[Mode][][2]string{
	ModeText: {
		{`Ask $order.who.`, `"Ask Inès Roy."`},
		{`$order.count + 1`, `"3 + 1"`},
		{`$order.sizes $order.tags $order.paid`, `"[8, 6] {\"gift\": true} False"`},
		{`$9 $_x ${x} $ US$`, `"$9 $_x ${x} $ US$"`},
		{`ETA $order.note`, `"ETA $order.note"!`},
		{`$price(in euros)`, `"$price(in euros)"!`},
		{`$order["ship-to"]-bound`, `"Oslo-bound"`},
		{`$order.count > 2 ? "many" : "few"`, `"many"`},
		{`<$order.hostile>`, `"<\" + $secret + \">"`},
		{`$order.who.replace(")", "(")!`, `"Inès Roy!"`},
	},
	ModePrompt: {
		{`$order.note`, `""`}, {`$order.sizes`, `"[8, 6]"`}, {`$order.count+1`, `"4"`}, {`$20`, `"$20"`},
		{"$order.who\n$order.count", `"Inès Roy\n3"`}, {`$order.who/$order.from`, `"Inès Roy/web"`},
	},
	ModeValue: {
		{`true`, `"true"`}, {`1 + 2`, `"1 + 2"`}, {`$20`, `"$20"`}, {` $order.sizes `, `[8,6]`},
		{`$order.count / 3`, `1.0`}, {`10 - $order.count`, `7`}, {`$order.note or "unknown"`, `"unknown"`},
		{`$order.count || "x"`, `"3 || \"x\""`}, {`Tried $order.count times`, `"Tried 3 times"`},
		{`$order.count > $order.price`, `true`}, {`$order.count > order.price`, `true`},
		{`Owner ($order.who)`, `"Owner (Inès Roy)"`}, {`/u/$order.from/x`, `"/u/web/x"`},
		{`$order.who is late`, `"Inès Roy is late"`}, {`$order.who and friends`, `"Inès Roy and friends"`},
		{`$order.count-01-01`, `"3-01-01"`}, {`$order.who - $order.from`, `"Inès Roy - web"`}, {`"$order.who"`, `"\"Inès Roy\""`},
		{`{"n": $order.count}`, `"{\"n\": 3}"`}, {`${"n": order.count}`, `{"n":3}`},
		{`$order.note + 1`, `"None + 1"!`}, {`"Hi " + $order.who`, `"Hi Inès Roy"`},
		{`$order.missing.deeper`, `null!`}, {`$nobody`, `null!`}, {`$order.sizes[5]`, `null!`}, {`$order.who.nope()`, `null!`},
		{`$order.missing.orEmpty()`, `""`}, {`$count`, `3`}, {`$input.order.count`, `3`}, {`$input.only`, `1`},
		{`$global.x`, `1`}, {`$order.from`, `"web"`}, {`$order.items`, `[1]`}, {`$order.tags.length`, `1`},
		{`$order["length"]`, `99`}, {`$order.lines.1.sku`, `"b"`}, {`$UUID.length`, `32`},
		{`$max(order.count, 5)`, `5`}, {`$max($order.count, 2)`, `3`},
		{`$count > 5 ? "a" : $count > 2 && true ? "b" : "c"`, `"b"`}, {`$order.who if order.paid else 0`, `0`},
	},
	ModeOutput: {
		{`{"n": $order.count, "who": "$order.hostile"}`, `{"n":3,"who":"\" + $secret + \""}`},
		{`$order.sizes + [1]`, `[8,6,1]`}, {`Tags: $order.tags`, `"Tags: {\"gift\": true}"`},
	},
	ModeExpression: {
		{`plain`, `"plain"`}, {`$order.who logged in`, `"Inès Roy logged in"`}, {`$[1, 2]`, `[1,2]`},
		{`$array(-7 // 2, -7 % 2, 7 % -2, 7.5 // 2, -1.5 % 1, 2 ** 3 ** 2, -2 ** 2, 2 ** -1)`, `[-4,1,-1,3.0,0.5,512,-4,0.5]`},
		{`$int("9223372036854775807") + 1`, `9223372036854775808`}, {`$str(1 / 0)`, `null!`}, {`$str(9 ** 9 ** 9)`, `null!`},
		{`$array(round(2.5), round(3.5), round(-2.5), round(2.675, 2), round(1250, -2))`, `[2,4,-2,2.67,1200]`},
		{`$array(int(-1.9), float("2"), str(true), str(order.tags), bool(order.none), abs(-2))`, `[-1,2.0,"true","{'gift': True}",false,2]`},
		{`$sum([0.1] * 10)`, `1.0`}, {`$sum(l.qty for l in order.lines if l.qty > 50)`, `95`},
		{`$[a * b for a in [1, 2] for b in order.sizes]`, `[8,6,16,12]`}, {`${k: 1 for k, v in order.tags.items()}`, `{"gift":1}`},
		{`$array(sorted(order.sizes), sorted([1, 2], reverse=true), range(1, 3), dict(a=1), list("ab"))`, `[[6,8],[2,1],[1,2],{"a":1},["a","b"]]`},
		{`$array(upper(1), title("o'neil x"), concat("a", null, 1), join("-", [1, 2]), split("a b", " "), notNull([null, 1]))`, `[1,"O'Neil X","a1","1-2",["a","b"],[1]]`},
		{`$array(randomInt(4, 4), randint(1), rand() < 1)`, `[4,0,true]`},
		{`$array(order.who.length, order.who[2], order.who[-3:], order.who[::-2], order.sizes[::-1], order.sizes[5:])`, `[8,"è","Roy","yRsn",[6,8],[]]`},
		{`$array(order.who.substring(1, 3), order.who.substr(-3, 2), order.who.charAt(50), order.who.indexOf("R"), "-7".zfill(4))`, `["nè","Ro","",5,"-007"]`},
		{`$array("aXa".replace("a", "b"), " a ".trim(), "a/b c".url_encode(), "a%20b".urlDecode(), "a".hash(), "é".base64Encode().base64Decode())`,
			`["bXb","a","a%2Fb%20c","a b","0cc175b9c0f1b6a831c399e269772661","é"]`},
		{`$array('a"'.escape(), "[1]".unescape(), "x".unescape(), toJson('{"a": 2.0}'), "a,b,c".split(",", 1), "ab".split(""))`, `["\"a\\\"\"",[1],"x",{"a":2.0},["a","b,c"],["a","b"]]`},
		{`$array("a1 b22".regexReplace("([a-z])(\d+)", "\2$\1"), "aaa".regexReplace("^a", "b"), "abxd".regexReplace("x*", "-"))`, `["1$a 22$b","baa","-a-b--d-"]`},
		{`$array(order.sizes.first(), order.none.last(), order.sizes.add(1).take(-2), [[1, [2]]].flat(), [1, 1.0, "1"].distinct(), order.sizes.join())`, `[8,null,[6,1],[1,[2]],[1,"1"],"8,6"]`},
		{`$order.lines.filter("item.qty>50 && true").map("item.qty * 2")`, `[190]`},
		{`$order.lines.filter("item.qty > $order.count * 20").map(item.sku)`, `["b"]`},
		{`$order.lines.map("concat('item.sku', ':', $item)")`, `["a:of the loop","b:of the loop"]`},
		{`$order.lines.map("SKU item.sku")`, `["SKU a","SKU b"]`}, {`$order.lines.map("item.sku - item.qty")`, `["a - 40","b - 95"]`},
		{`$order.lines.sort(order.by, "desc").first().sku`, `"b"`}, {`$order.sizes.map(order.code)`, `[null,null]!`},
		{`$array(2, null, 1).sort()`, `[1,2,null]`}, {`$array(2, "a", 1).sort()`, `[2,"a",1]!`},
		{`$array({"a": [{"x": 1, "y": 2}]}, {"a": [{"y": 2.0, "x": 1}]}, {"a": [{"x": 1, "y": 2.5}]}).distinct()`, `[{"a":[{"x":1,"y":2}]},{"a":[{"x":1,"y":2.5}]}]`},
		{`$order.lines.distinctBy("item.qty > 0").length`, `1`},
		{`$array(order.tags.entries(), order.tags.map("item.key"), order.tags.get("x", 1), order.tags.toString())`, `[[{"key":"gift","value":true}],["gift"],1,"{\"gift\": true}"]`},
		{`$now.format("dddd D MMM YY, h:mm A")`, `"Wednesday 31 Jan 24, 3:04 PM"`},
		{`$array(now.addMonths(1).toDate(), now.dayOfWeek, now.endOfMonth(), now.addHours(1.5).toTime(), Date(0).toISO())`,
			`["2024-02-29",2,"2024-01-31T23:59:59.999999+00:00","16:34:05","1970-01-01T00:00:00+00:00"]`},
		{`$Date("2024-03-01 10:00+02:00") > now`, `true`}, {`$Date("soon")`, `null!`}, {`$now.addYears(99999)`, `null!`},
	},
	ModeCondition: {
		{`$order.count === 3 && !$order.paid`, `true`}, {`$order.count !== 3 || 1 < $order.price <= 1.5`, `true`},
		{`"3" == 3`, `false`}, {`$order.count == 3.0`, `true`}, {`$order.who > 1`, `false!`}, {`not ($order.note > 0)`, `false!`},
		{`$order.note == null`, `true`}, {`$order.note is not None`, `false`}, {`$order.missing == null`, `true!`},
		{`$order.none`, `false`}, {`8 in $order.sizes and len($order.sizes) == 2`, `true`}, {`$order.from not in ("a", "b")`, `true`},
		{`$order.from != web`, `false!`}, {`$order.hostile == "s3cret"`, `false`}, {`$order.tags == {"gift": true}`, `true`},
	},
	ModeParameters: {
		{``, `{}`}, {`{"$count": ["$order.sizes", "$order.count + 1", "$order.note", 2.0, "$20"]}`, `{"$count":[[8,6],"3 + 1",null,2.0,20]}`},
		{`{"raw": "$order.hostile"}`, `{"raw":"\" + $secret + \""}`}, {`{"a": $order.hostile, "b": $order.paid}`, `{"a":"\" + $secret + \"","b":false}`},
		{`$order.tags`, `{"gift":true}`},
	},
}

func TestFields(t *testing.T) {
	for mode, cases := range fieldCases {
		for _, c := range cases {
			f, err := Compile(c[0], mode)
			if err != nil {
				t.Errorf("%s: %v", c[0], err)
				continue
			}
			v, warnings, err := f.Eval(testScope(t))
			got := string(Encode(v))
			if len(warnings) > 0 {
				got += "!"
			}
			if err != nil || got != c[1] {
				t.Errorf("mode %d: %s\n got %s %q %v\nwant %s", mode, c[0], got, warnings, err, c[1])
			}
		}
	}
}

// nestedQuotes is an item expression within an item expression, and so on.
func nestedQuotes(levels int) string {
	source, hide := "item.x", strings.NewReplacer(`\`, `\x5c`, `"`, `\x22`)
	for range levels {
		source = `$a.map("` + hide.Replace(source) + `")`
	}
	return source
}

func TestMistakesAreFoundBeforeAnythingRuns(t *testing.T) {
	for _, c := range []struct {
		mode         Mode
		source, want string
	}{
		{ModeCondition, `$order.count >`, "character 15: want a value, found the end"},
		{ModeCondition, `$order.count = 3`, `found "="`},
		{ModeCondition, ` `, "empty"},
		{ModeCondition, `size($order.sizes) > 1`, "no function size"},
		{ModeValue, nestedQuotes(60), "deep"},
		{ModeCondition, strings.Repeat("(", 5000), "deep"},
		{ModeCondition, strings.Repeat("1+", 5000) + "1", "deep"},
		{ModeCondition, strings.Repeat("1", 70000), "longer than"},
		{ModeExpression, `$order.sizes +`, "want a value"},
		{ModeValue, `$order.sizes.take(1`, "never closed"},
		{ModeText, `a $order.sizes.take(,) b`, "want a value"},
		{ModeValue, `$order.lines.filter("item.qty >")`, "want a value"},
		{ModeValue, `$order.who.regexReplace("(?=a)", "")`, "look-around"},
		{ModePrompt, `Use $credentials.Bank`, "curl line"},
		{ModeValue, `$str(credentials["Bank"])`, "curl line"},
		{ModeParameters, `{"a": }`, "line 1, column 7"},
		{ModeParameters, `[1]`, "want a JSON object"},
	} {
		if _, err := Compile(c.source, c.mode); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.50s: got %v, want %q", c.source, err, c.want)
		}
	}
}

func TestExpressionsHaveABudget(t *testing.T) {
	for source, want := range map[string]string{
		`$range(0, 9000000000000000000)`: "too many steps",
		`$range(2, 1)`:                   "two integers",
		`$[1 for a in range(0, 9999) for b in range(0, 9999) if 0]`:   "too many steps",
		`$str("ab" * 9000000000000000000)`:                            "MiB",
		`$secret.zfill(99999).replace("0", "0" * 99999)`:              "MiB",
		`$range(0, 9999).join("x" * 99999)`:                           "MiB",
		`$array("x" * 999)` + strings.Repeat(".map([item,item])", 40): "MiB",
		`$str("a" * 99999).regexReplace("a*b|a", "")`:                 "too many steps",
		`$array(toJson("[" * 200 + "]" * 200))`:                       "deep",
	} {
		f, err := Compile(source, ModeExpression)
		if err != nil {
			t.Fatal(err)
		}
		if _, _, err := f.Eval(testScope(t)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want %q", source, err, want)
		}
	}
}

func TestPaths(t *testing.T) {
	f, err := Compile(`$a.b["c"][i].d $input.x $rows.map("item.n + $rate.eur") $list(v for v in w.z) $UUID`, ModeText)
	if err != nil {
		t.Fatal(err)
	}
	want := [][]string{{"a", "b", "c"}, {"i"}, {"input", "x"}, {"rate", "eur"}, {"rows"}, {"w", "z"}, {"x"}}
	if diff := cmp.Diff(want, f.Paths()); diff != "" {
		t.Error(diff)
	}
}

// FuzzField checks that no source panics, and that every result can be stored.
func FuzzField(f *testing.F) {
	for mode, cases := range fieldCases {
		for _, c := range cases {
			f.Add(c[0], uint8(mode))
		}
	}
	f.Fuzz(func(t *testing.T, source string, mode uint8) {
		field, err := Compile(source, Mode(mode)%(ModeParameters+1))
		if err != nil {
			return
		}
		if v, _, err := field.Eval(testScope(t)); err == nil {
			if _, err := Decode(Encode(v)); err != nil {
				t.Fatalf("%q gives a value that does not read back: %v", source, err)
			}
		}
	})
}

func TestALongExpressionIsRefusedForItsLength(t *testing.T) {
	long := strings.Repeat("x", maxExpression)
	for source, mode := range map[string]Mode{
		`$job.name.concat("` + long + `")`: ModeExpression, `Dear $job.name.concat("` + long + `")`: ModeText, `$job.n + len("` + long + `")`: ModeValue,
		`job.name == "` + long + `"`: ModeCondition, `{"a": $job.n, "b": "` + long + `"}`: ModeParameters,
	} {
		if _, err := Compile(source, mode); err == nil || !strings.Contains(err.Error(), "longer than 64 KiB") {
			t.Errorf("%.30s: %.200v", source, err)
		}
	}
	if _, err := Compile("$job.name, this letter is long: "+long, ModeValue); err != nil {
		t.Errorf("text is refused too: %.200v", err)
	}
}
