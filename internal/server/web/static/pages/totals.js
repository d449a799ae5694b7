// The count and the sums of a list, as the server has worked them out.
import { asText } from "../data.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { notice } from "../parts.js";

const amount = ({ sum, currency, unread }) => `${asText(sum)}${currency ? ` ${currency}` : ""}${unread ? " + ?" : ""}`;

/** The tally of what was approved, or else of what was asked. */
export const finalTally = (a) => (a.status === "edited" ? a.decision : a);

/** Such as "3 items · amount 351.15 EUR". */
export const totalsLine = ({ count: items = 0, totals = [] }, most = 3) =>
  [count(items, "item"), ...totals.slice(0, most).map((total) => `${total.field} ${amount(total)}`), totals.length > most && "…"].filter(Boolean).join(" · ");

export const unreadNotices = ({ totals = [] }) => totals.filter((total) => total.unread).map(({ field, unread, unread_values: values }) =>
  notice("wait", h("strong", `The total of ${field} is incomplete. `), `It leaves out ${count(unread, "value")} that could not be read as a number: `,
    h("code", values.join(", ")), unread > values.length && ", …"));

export function totalsView(tally) {
  const tile = (name, value, range) => h("div.tile", h("span.muted", name), h("strong", value), range && h("small.muted", range));
  const range = ({ count: n, min, max }) => [n > 1 && `${asText(min)} to ${asText(max)} each`, n < tally.count && `in ${count(n, "item")}`].filter(Boolean).join(", ");
  return tally.count > 0 && [
    h("div.tiles", tile("Items", tally.count), tally.totals?.map((total) => tile(`Total ${total.field}`, amount(total), range(total)))),
    unreadNotices(tally),
  ];
}
