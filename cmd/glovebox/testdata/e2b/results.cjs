// The code interpreter's rich results. One sandbox serves all, since the libraries are slow to import.
const { assert, test, sandboxFor } = require("./sdk.cjs");
const { Sandbox } = require(process.env.INTERPRETER_SDK);

test("rich results", async (t) => {
  const sandbox = await sandboxFor(t, {}, Sandbox);
  async function results(code) {
    const execution = await sandbox.runCode(code);
    assert.equal(execution.error, undefined);
    return execution.results;
  }
  const chart = async (code) => (await results(`${code}\nplt.show()`))[0].chart;
  const isPNG = (text) => Buffer.from(text, "base64").toString("latin1", 1, 4) === "PNG";
  await results("import datetime, matplotlib.pyplot as plt, pandas as pd; from PIL import Image");

  await t.test("each form has its field", async () => {
    const [shown, value] = await results(`
      display({'text/html': '<b>', 'text/markdown': '*', 'text/latex': '$', 'image/svg+xml': '<svg>', 'image/jpeg': b'j', 'application/pdf': b'p',
               'application/javascript': ';', 'application/json': {'a': 1}, 'text/csv': 'a,b'}, raw=True)
      {'k': [1, None]}`);
    assert.deepEqual([shown.html, shown.markdown, shown.latex, shown.svg, shown.jpeg, shown.pdf, shown.javascript, shown.json, shown.raw.extra, shown.isMainResult],
      ["<b>", "*", "$", "<svg>", "ag==", "cA==", ";", { a: 1 }, { "text/csv": "a,b" }, false]);
    assert.deepEqual([value.text, value.json, value.isMainResult], ["{'k': [1, None]}", { k: [1, null] }, true]);
    assert.equal((await results("[object]"))[0].json, undefined);
  });

  await t.test("images", async () => {
    for (const code of ["image = Image.new('RGB', (2, 2)); image", "image.show()", "image.save('a.png')", "plt.plot([1, 2]); x = 1"]) {
      assert.deepEqual((await results(code)).map((result) => isPNG(result.png)), [true], code);
    }
  });

  await t.test("a DataFrame has its data", async () => {
    const [frame] = await results("pd.DataFrame({'a': [1, None], 2: pd.to_datetime(['2024-01-02', None]), 'p': pd.period_range('2024-01', periods=2, freq='M')})");
    assert.deepEqual(frame.data, { a: [1, null], 2: ["2024-01-02T00:00:00", null], p: ["2024-01", "2024-02"] });
    const large = await sandbox.runCode("pd.DataFrame({'a': range(600_000)})");
    assert.deepEqual([large.results[0].data, /600000 rows/.test(large.text)], [undefined, true]);
    assert.match(large.logs.stderr.join(""), /without its data/);
  });

  await t.test("lines and their scales", async () => {
    const line = await chart(`plt.plot([datetime.date(2024, 1, d) for d in (1, 2, 3)], [1, float('nan'), 100], label='up'); plt.axhline(5)
plt.yscale('log'); plt.title('T'); plt.xlabel('sin(x)'); plt.ylabel('Mass (kg)')`);
    assert.deepEqual([line.type, line.title, line.x_label, line.x_unit, line.y_unit, line.x_scale, line.y_scale], ["line", "T", "sin(x)", null, "kg", "datetime", "log"]);
    assert.deepEqual(line.elements, [{ label: "up", points: [["2024-01-01T00:00:00+00:00", 1], ["2024-01-03T00:00:00+00:00", 100]] }]);
    assert.deepEqual([line.x_ticks[0], line.y_ticks.includes(10), line.y_tick_labels.length], ["2024-01-01T00:00:00+00:00", true, line.y_ticks.length]);
    const named = await chart("plt.plot([1, 2], ['a', 'b'])");
    assert.deepEqual([named.title, named.x_scale, named.y_scale, named.y_tick_labels, named.elements[0].points], [null, "linear", "categorical", ["a", "b"], [[1, "a"], [2, "b"]]]);
    const series = await chart("pd.Series([1, 2, 3], pd.date_range('2024-03-01', periods=3)).plot()");
    assert.deepEqual([series.x_scale, series.elements[0].points[1]], ["datetime", ["2024-03-02T00:00:00", 2]]);
  });

  await t.test("the other kinds of chart", async () => {
    const scatter = await chart("plt.colorbar(plt.scatter([1, 2], [3, 4], c=[0, 1], label='dots'))");
    assert.deepEqual([scatter.type, scatter.elements], ["scatter", [{ label: "dots", points: [[1, 3], [2, 4]] }]]);
    const bars = [{ label: "a", group: "n", value: 2 }, { label: "b", group: "n", value: 2 }];
    for (const code of ["plt.bar(['a', 'b'], [2, 2], yerr=1, label='n')", "plt.barh(['a', 'b'], [2, 2], label='n')", "pd.DataFrame({'n': [2, 2]}, ['a', 'b']).plot.bar()"]) {
      const bar = await chart(code);
      assert.deepEqual([bar.type, bar.elements], ["bar", bars], code);
    }
    const pie = await chart("plt.pie([7, 3], labels=['x', 'y'], startangle=90, shadow=True)");
    assert.deepEqual([pie.type, pie.elements], ["pie", [{ label: "x", angle: 252, radius: 1 }, { label: "y", angle: 108, radius: 1 }]]);
    for (const code of ["plt.boxplot([[1, 2, 3, 4, 50]], patch_artist=True); plt.xticks([1], ['v'])", "pd.DataFrame({'v': [1, 2, 3, 4, 50]}).plot.box(vert=False)"]) {
      const box = await chart(code);
      assert.deepEqual([box.type, box.elements], ["box_and_whisker", [{ label: "v", min: 1, first_quartile: 2, median: 3, third_quartile: 4, max: 4, outliers: [50] }]], code);
    }
    const both = await chart("figure, (a, b) = plt.subplots(1, 2); figure.suptitle('Both'); a.plot([1]); b.add_artist(plt.Circle((0, 0))); b.set_title('O')");
    assert.deepEqual([both.type, both.title, both.elements[0].type, both.elements[1]], ["superchart", "Both", "line", { type: "unknown", title: "O", elements: [] }]);
  });
});
