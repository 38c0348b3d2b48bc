// The A2UI components of a surface, after the server has validated them against the catalog.

import type { Surface } from "./state.js";

/** A literal, a data binding or a function call. `Surface.evaluate` returns its value. */
export type Dynamic = unknown;

/** The ids of child components, or a component that is repeated for each item of a list. */
export type Children = string[] | { componentId: string; path: string };

export interface SurfaceData {
  format: number;
  components: Component[];
  data: unknown;
  /** The paths in `data` that this event wrote. */
  wrote?: string[];
}

export interface Component {
  id: string;
  /** The type of the component, such as "Button". */
  component: string;
  variant?: string;
  weight?: number;
  accessibility?: { label?: Dynamic; description?: Dynamic } | null;
}

export interface Checkable extends Component {
  checks?: { condition: Dynamic; message: string }[];
}

export interface Button extends Checkable {
  child: string;
  action:
    | { event: { name: string; context?: Record<string, Dynamic> } }
    | { functionCall: Dynamic };
}

export interface Input extends Checkable {
  label?: Dynamic;
  value?: Dynamic;
  validationRegexp?: string;
}

export interface Slider extends Input {
  min?: number;
  max: number;
}

export interface DateTimeInput extends Input {
  enableDate?: boolean;
  enableTime?: boolean;
  min?: Dynamic;
  max?: Dynamic;
}

export interface ChoicePicker extends Input {
  options: { label: Dynamic; value: string }[];
  displayStyle?: string;
  filterable?: boolean;
}

export interface Container extends Component {
  children: Children;
  justify?: string;
  align?: string;
  direction?: string;
}

export interface Table extends Component {
  title?: Dynamic;
  columns: (string | { key: string; label?: string })[];
  rows: Dynamic;
}

export interface Chart extends Component {
  title?: Dynamic;
  series: Dynamic;
  xKey: string;
  yKeys: string[];
}

/** The message that is sent to the agent when the user clicks a button. */
export interface ActionMessage {
  version: string;
  action: {
    name: string;
    surfaceId: string;
    sourceComponentId: string;
    timestamp: string;
    context: Record<string, unknown>;
  };
  /** The value of every input, by name. */
  values: Record<string, unknown>;
  /** The names of the password inputs. */
  obscured?: string[];
}

export type ClickHandler = (button: Button, scope: string) => void;

export interface RenderContext {
  surface: Surface;
  /** The JSON pointer against which relative paths are resolved. */
  scope: string;
  variant?: string;
  evaluate(value: Dynamic): unknown;
  evaluateText(value: Dynamic): string;
  childRenderer(parent: Element): (children: Children) => void;
  onClick: ClickHandler;
}

/** Creates the view of a component whose properties are `Props`. */
export type ComponentFactory<Props> = (context: RenderContext) => {
  el: HTMLElement | SVGElement;
  update: (component: Component & Props) => void;
};
