// The JSON that the HTTP API returns, limited to the fields that the board reads.

import type { SurfaceData } from "../surfaces/types.js";

export type Status =
  "pending" | "running" | "waiting" | "cancelling" | "done" | "failed" | "lost" | "cancelled";

/** A top-level task, as listed by `GET /tasks`. */
export interface TaskSummary {
  id: string;
  target: string;
  input: string;
  status: Status;
  reason: string;
  started: number;
  ended: number | null;
  conversation: string;
}

/** The response of `GET /tasks/{id}/call`. Unlike in events, its values are not truncated. */
export interface FullCall {
  input?: unknown;
  value?: unknown;
  error?: string;
  traceback?: string;
}

export interface JsonSchema {
  type?: string;
  title?: string;
  default?: string | number | boolean;
  enum?: unknown[];
  properties?: Record<string, JsonSchema>;
  required?: string[];
  /** The id of the surface whose action answers the question. */
  "x-surface"?: string;
}

interface BaseEvent {
  task: string;
  time: number;
}

/** The status that a call has from this event on. */
export interface CallStatus {
  status: Status;
  reason?: string;
  /** True for a flow that waits to be resumed. */
  paused?: boolean;
}

export interface CallEvent extends BaseEvent, CallStatus {
  type: "started" | "call";
  parent?: string;
  kind: string;
  target: string;
  label?: string;
  input: unknown;
  node?: string;
}

export interface StatusEvent extends BaseEvent, CallStatus {
  type: "status";
  node?: string;
}

export interface TextEvent extends BaseEvent {
  type: "text";
  /** Null discards the text streamed so far, for example when a request is retried. */
  text: string | null;
}

export interface WarningEvent extends BaseEvent {
  type: "warning";
  text: string;
}

export interface QuestionEvent extends BaseEvent {
  type: "question";
  parent: string;
  text: string;
  schema: JsonSchema;
  options: string[];
  reason: string;
  /** The tool to approve. It is empty for an ordinary question. */
  approves: string;
}

export interface PublishedEvent extends BaseEvent {
  type: "view" | "event";
  data: unknown;
}

export interface SurfaceEvent extends BaseEvent {
  type: "surface";
  /** `surface` is null if the event deletes the surface. */
  data: { id: string; surface: SurfaceData | null };
}

export interface FinishedEvent extends BaseEvent {
  type: "finished";
  status: Status;
  error: string;
  answer?: unknown;
  value?: unknown;
}

export interface ResultEvent extends BaseEvent {
  type: "result";
  status: Status;
  /** True if the task has lost calls, which may or may not have taken effect. */
  uncertain: boolean;
  usage?: { input_tokens: number; output_tokens: number; cost: number | null };
}

export type TaskEvent =
  | CallEvent
  | StatusEvent
  | TextEvent
  | WarningEvent
  | QuestionEvent
  | PublishedEvent
  | SurfaceEvent
  | FinishedEvent
  | ResultEvent;

export interface WorkflowStep {
  id: string;
  target: string;
  description: string;
  after: string[];
}

export interface PluginInfo {
  id: string;
  marketplace: string;
  version?: string;
  description?: string;
}

export interface InstalledPlugin extends PluginInfo {
  state: string;
}

export interface PromptFragment {
  plugin: string;
  section: string;
  text: string;
}

/** An agent with its plugins resolved. */
export interface Resolution {
  agent: string;
  plugins: (PluginInfo & { source: string })[];
  removed: { id: string; because: string }[];
  prompt: PromptFragment[];
  warnings: { message: string }[];
  tools: string[];
  subagents: string[];
  flows: string[];
  skills: string[];
  hooks: string[];
  commands: string[];
}

/** Plugins to add, as "marketplace/id", and plugins to remove, by id. */
export interface PluginChange {
  add?: string[];
  remove?: string[];
}

export interface Defaults {
  model: string;
  approval: string;
  policies: string[];
  cwd: string;
}

export interface NodeInfo {
  name: string;
  host: string;
  labels: string[];
  answers: boolean;
  pid: number;
  load: number;
}

export interface ActorInfo {
  name: string;
  kind: string;
  node: string;
  waiting: string;
  restarts: number;
  /** `queued` and `handling` are null if the actor's node is not responding. */
  queued: number | null;
  handling: number | null;
}
