// A field for code, with line numbers.
import { h } from "./dom.js";
import { textArea } from "./parts.js";

export function sourceField(label, attributes) {
  const input = textArea({ class: "mono", rows: 16, wrap: "off", ...attributes });
  const numbers = h("span.mono"), gutter = h("span.gutter", { "aria-hidden": "true" }, numbers);
  // Only the numbers in view are drawn, however long the code is.
  function number() {
    const height = parseFloat(getComputedStyle(input).lineHeight) || 20, first = Math.floor(input.scrollTop / height);
    const last = Math.min(input.value.split("\n", first + 300).length, first + 300);
    numbers.textContent = Array.from({ length: last - first }, (_, i) => first + i + 1).join("\n");
    numbers.style.top = `${first * height - input.scrollTop}px`;
  }
  for (const name of ["input", "scroll"]) input.addEventListener(name, number);
  number();
  return { input, view: h("label.field.source", h("span", label), input, gutter), set: (text) => ((input.value = text), number()) };
}
