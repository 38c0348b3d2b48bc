// Buttons and input components. An input writes to the surface's data model on every change.

import { h, listRenderer, setAttribute, setText } from "../../lib/dom.js";
import { toText } from "../../lib/format.js";
import { getOwn } from "../../lib/json.js";
import { formatDate, toDate, toNumber } from "../functions.js";

/** @import * as a2ui from "../types.js" */

/**
 * The part of an input component that depends on its type.
 * @template Props
 * @typedef {object} InputControl
 * @property {Element} el The control together with its label.
 * @property {Element} control The element that gets the ARIA attributes.
 * @property {(value: unknown, component: Props) => void} update
 */

const PATTERN_MISMATCH = "This value does not match the required format.";

/** @type {Record<string, string>} */
const DATE_INPUT_FORMATS = {
  date: "yyyy-MM-dd",
  time: "HH:mm",
  "datetime-local": "yyyy-MM-dd'T'HH:mm",
};

/**
 * Returns the validation checks that have not passed. A check is pending while the server
 * evaluates its regular expression.
 * @param {a2ui.Checkable} component
 * @param {a2ui.RenderContext} context
 */
function failedChecks({ checks = [] }, { evaluate }) {
  return checks.flatMap(({ condition, message }) => {
    const passed = evaluate(condition);
    const isPending = getOwn(condition, "call") === "regex" && passed == null;
    return passed ? [] : [{ message, isPending }];
  });
}

/** @type {a2ui.ComponentFactory<a2ui.Button>} */
export const Button = (context) => {
  const { variant, scope, childRenderer, onClick } = context;
  const isStyled = variant === "primary" || variant === "borderless";
  const el = h("button", { type: "button", class: isStyled && variant });
  const renderChildren = childRenderer(el);
  return {
    el,
    update(component) {
      const failed = failedChecks(component, context);
      el.disabled = failed.length > 0;
      el.onclick = ({ detail: clickCount }) => {
        if (clickCount < 2) onClick(component, scope);
      };
      setAttribute(el, "title", failed[0]?.message);
      renderChildren([component.child]);
    },
  };
};

/**
 * Adds what all inputs have in common: a label, data binding and validation.
 * @template {a2ui.Input} Props
 * @param {a2ui.RenderContext} context
 * @param {(label: Element, onChange: (value: unknown) => void)
 *   => InputControl<Props>} createControl
 */
function inputView(context, createControl) {
  const { surface, scope, evaluateText } = context;
  const label = h("span.label");
  const error = h("small.invalid", { role: "status" });
  /** @type {ReturnType<typeof surface.registerInput>} */
  let binding;
  const view = createControl(label, (value) => binding.set(value));

  /** @param {Props} component */
  function update(component) {
    binding = surface.registerInput(component, scope);
    const { validationRegexp: pattern } = component;
    const isMismatch = pattern && surface.matches(pattern, toText(binding.get())) === false;
    const failed = failedChecks(component, context).find(({ isPending }) => !isPending);
    const message = failed?.message ?? (isMismatch ? PATTERN_MISMATCH : "");
    setText(label, evaluateText(component.label));
    setText(error, binding.isEdited ? message : "");
    setAttribute(view.control, "aria-invalid", error.textContent ? "true" : null);
    setAttribute(view.control, "aria-label", evaluateText(component.accessibility?.label) || null);
    view.update(binding.get(), component);
  }

  return { el: h("div.input", {}, view.el, error), update };
}

/**
 * Sets the value only if it has changed. Setting it moves the caret and clears a partial date.
 * @param {HTMLInputElement | HTMLTextAreaElement} control
 * @param {string} value
 */
function setValue(control, value) {
  if (control.value !== value) control.value = value;
}

/** @type {a2ui.ComponentFactory<a2ui.Input>} */
export const TextField = (context) =>
  inputView(context, (label, onChange) => {
    const { variant } = context;
    const type = variant === "obscured" ? "password" : variant === "number" && "number";
    const control =
      variant === "longText"
        ? h("textarea", { rows: 3 })
        : h("input", { type, step: type === "number" && "any", autocomplete: "off" });
    control.oninput = () => onChange(control.value);
    const el = h("label.field", {}, label, control);
    return { el, control, update: (value) => setValue(control, toText(value)) };
  });

/** @type {a2ui.ComponentFactory<a2ui.Input>} */
export const CheckBox = (context) =>
  inputView(context, (label, onChange) => {
    const control = h("input", { type: "checkbox" });
    control.oninput = () => onChange(control.checked);
    return {
      el: h("label.option", {}, control, label),
      control,
      update(value) {
        control.checked = Boolean(value);
      },
    };
  });

/** @type {a2ui.ComponentFactory<a2ui.Slider>} */
export const Slider = (context) =>
  inputView(context, (label, onChange) => {
    const control = h("input", { type: "range" });
    control.oninput = () => onChange(control.valueAsNumber);
    const output = h("b", { "aria-hidden": "true" });
    return {
      el: h("label.field", {}, label, h("div", {}, control, output)),
      control,
      update(value, { min = 0, max }) {
        const number = Number.isNaN(toNumber(value)) ? min : toNumber(value);
        const isIntegerRange = [min, max].every(Number.isInteger) && max - min > 1;
        const step = isIntegerRange ? 1 : 10 ** Math.floor(Math.log10((max - min) / 100));
        Object.assign(control, { min, max, step, value: number });
        setText(output, `${number}`);
      },
    };
  });

/** @type {a2ui.ComponentFactory<a2ui.DateTimeInput>} */
export const DateTimeInput = (context) =>
  inputView(context, (label, onChange) => {
    const control = h("input");
    control.oninput = () => {
      const isDateTime = control.type === "datetime-local" && control.value;
      onChange(isDateTime ? toDate(control.value).toISOString() : control.value);
    };
    /** @param {string} value */
    const toInputValue = (value) =>
      /^\d\d:\d\d/.test(value)
        ? value.slice(0, 5)
        : formatDate({ value, format: DATE_INPUT_FORMATS[control.type] });
    return {
      el: h("label.field", {}, label, control),
      control,
      update(value, { enableDate, enableTime, min, max }) {
        setAttribute(
          control,
          "type",
          !enableTime ? "date" : enableDate ? "datetime-local" : "time",
        );
        setAttribute(control, "min", toInputValue(context.evaluateText(min)) || null);
        setAttribute(control, "max", toInputValue(context.evaluateText(max)) || null);
        setValue(control, toInputValue(toText(value)));
      },
    };
  });

/** Gives each group of radio buttons a unique name. */
let pickerCount = 0;

/** @type {a2ui.ComponentFactory<a2ui.ChoicePicker>} */
export const ChoicePicker = (context) =>
  inputView(context, (label, onChange) => {
    const isMultiple = context.variant === "multipleSelection";
    const name = `picker-${pickerCount++}`;
    const filter = h("input", { type: "search", placeholder: "Filter", "aria-label": "Filter" });
    filter.oninput = context.surface.render;
    const list = h("div.options");
    /** @type {unknown[]} */
    let selected = [];

    /** @type {(options: {id: string, label: a2ui.Dynamic, value: string}[]) => void} */
    const renderOptions = listRenderer(list, ({ value }) => {
      const input = h("input", { type: isMultiple ? "checkbox" : "radio", name });
      input.oninput = () => {
        const others = isMultiple ? selected.filter((each) => each !== value) : [];
        onChange(input.checked ? [...others, value] : others);
      };
      const caption = h("span");
      const el = h("label.option", {}, input, caption);
      return {
        el,
        update(option) {
          const text = context.evaluateText(option.label);
          setText(caption, text);
          input.checked = selected.includes(value);
          el.hidden = !text.toLowerCase().includes(filter.value.toLowerCase());
        },
      };
    });

    const control = h("fieldset.field", {}, h("legend", {}, label), filter, list);
    return {
      el: control,
      control,
      update(value, { options, displayStyle, filterable }) {
        selected = [value ?? []].flat();
        filter.hidden = !filterable;
        setAttribute(list, "data-style", displayStyle);
        renderOptions(
          options.map((option, index) => ({ ...option, id: `${index} ${option.value}` })),
        );
      },
    };
  });
