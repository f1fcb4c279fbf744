// The choice of whose conversations or memory to show.

import { get } from "./api.js";
import { h } from "./dom.js";
import { select } from "./forms.js";
import { messageOf, toast } from "./widgets.js";

/**
 * Usable at once; the other scopes join it when they have arrived.
 * @param {string} chosen
 * @param {() => unknown} change
 * @param {string} [all] The name of a choice for no scope in particular.
 */
export function scopePicker(chosen, change, all) {
  const known = new Map(all ? [["", all]] : []).set("owner", "The owner");
  if (!known.has(chosen)) known.set(chosen, chosen);
  const picker = select("Whose", [...known], chosen, change);
  /** @param {{data: {scope: string, name: string | null}[]}} scopes */
  function extend({ data }) {
    for (const { scope, name } of data) {
      if (!known.has(scope)) picker.append(h("option", { value: scope }, name ? `${name} (${scope})` : scope));
    }
  }
  get("scopes", { limit: 200 }).then(extend, (error) => toast(messageOf(error), "bad"));
  return picker;
}
