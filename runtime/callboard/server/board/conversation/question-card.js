// The card in which the user answers a question or an approval request.

import { actionButton, field, runAction, selectOptions } from "../components/widgets.js";
import { h } from "../lib/dom.js";
import { bindDraft } from "../lib/drafts.js";
import { toText } from "../lib/format.js";
import { callName } from "../state/call-tree.js";

/** @import { JsonSchema, QuestionEvent } from "../api/types.js" */
/** @import { FormControl } from "../lib/drafts.js" */
/** @import { Run } from "../state/run.js" */

const SCALAR_TYPES = ["string", "integer", "number", "boolean"];

/**
 * @param {Run} run
 * @param {QuestionEvent} question
 */
export function questionCard(run, question) {
  const { task, parent, text, reason, approves, options, schema } = question;
  /** @param {unknown} value */
  const answer = (value) => run.sendCommand(task, "answer", { value });
  const buttons = choicesOf(question).map(({ label, value }, index) =>
    actionButton(label, () => answer(value), {
      class: index === 0 && !options.length && "primary",
    }),
  );
  const kind = approves ? "Approval" : "Question";
  const asker = run.calls.get(parent) ?? run.root;
  const [firstLine, ...preview] = approves ? text.split("\n") : [text];
  const el = h(
    "section.card.question",
    { "aria-label": kind },
    h("small", {}, asker ? `${kind} from ${callName(asker)}` : kind),
    reason && h("p.muted", {}, reason),
    h("p.question-text", {}, firstLine),
    preview.length > 0 && h("pre", {}, preview.map(previewLine)),
    buttons.length ? h("div.buttons", {}, buttons) : answerForm(task, schema, answer),
  );
  return { el };
}

/**
 * Returns the answers that are offered as buttons. The list is empty if the question needs a form.
 * @param {QuestionEvent} question
 * @returns {{label: string, value: string | boolean}[]}
 */
function choicesOf({ approves, options, schema }) {
  if (approves) {
    return [
      { label: "Allow", value: true },
      { label: `Always allow ${approves}`, value: "always" },
      { label: "Deny", value: false },
    ];
  }
  if (options.length) return options.map((option) => ({ label: option, value: option }));
  if (schema.type === "boolean") {
    return [
      { label: "Yes", value: true },
      { label: "No", value: false },
    ];
  }
  return (schema.enum ?? []).map((value) => ({
    label: toText(value),
    value: JSON.stringify(value),
  }));
}

/**
 * Renders a line of an approval's preview, and marks the added and removed lines of a diff.
 * @param {string} line
 */
function previewLine(line) {
  const sign = line.match(/^ {4}\| ([-+])/)?.[1];
  return h("span", { "data-diff": sign }, `${line.replace(/^ {2}/, "")}\n`);
}

/**
 * Builds a form from a schema. An object of scalars gets one field for each property. Any other
 * schema gets a single field, whose text the server parses.
 * @param {string} task
 * @param {JsonSchema} schema
 * @param {(value: unknown) => Promise<void>} answer
 */
function answerForm(task, schema, answer) {
  const properties = Object.entries(schema.properties ?? {});
  const isFlatObject =
    properties.length > 0 && properties.every(([, { type = "" }]) => SCALAR_TYPES.includes(type));
  const fields = (isFlatObject ? properties : Object.entries({ Answer: schema })).map(
    ([name, property]) => {
      const required = !isFlatObject || Boolean(schema.required?.includes(name));
      const control = bindDraft(`${task} ${name}`, createControl(property, required));
      return { name, control, label: (isFlatObject && property.title) || name };
    },
  );
  const submit = h("button.primary", {}, "Answer");

  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    const filled = fields.filter(({ control }) => control.value !== "");
    const values = Object.fromEntries(
      filled.map(({ name, control }) => [name, readControl(control)]),
    );
    runAction(submit, () => answer(isFlatObject ? values : fields[0].control.value));
  }

  const isJson = !isFlatObject && fields[0].control.localName === "textarea";
  const labelled = fields.map(({ label, control }) => field(label, control));
  return h(
    "form",
    { onsubmit },
    h("div.fields", {}, labelled),
    isJson && h("details", {}, h("summary", {}, "Its schema"), h("pre", {}, toText(schema, 2))),
    h("div.buttons", {}, submit),
  );
}

/**
 * @param {JsonSchema} schema
 * @param {boolean} required
 * @returns {FormControl}
 */
function createControl({ type, enum: choices, default: value }, required) {
  if (type === "boolean") return h("input", { type: "checkbox", checked: value === true });
  if (type === "integer" || type === "number") {
    return h("input", { type: "number", step: type === "number" && "any", required, value });
  }
  if (type !== "string") return h("textarea", { required, placeholder: "JSON", rows: 3 });
  if (choices) return h("select", { required }, selectOptions(["", ...choices.map(String)]));
  return h("input", { required, value });
}

/** @param {FormControl} control */
function readControl(control) {
  if (control instanceof HTMLInputElement && control.type === "checkbox") return control.checked;
  return control.type === "number" ? Number(control.value) : control.value;
}
