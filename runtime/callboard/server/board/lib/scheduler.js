// Schedules rendering and polling.

const MIN_RENDER_GAP_MS = 50;

let renderPage = () => {};
let isScheduled = false;
let nextRenderTime = 0;

/** @param {() => void} render The function that updates the whole page. */
export function setRenderer(render) {
  renderPage = render;
}

/**
 * Requests a render. Requests are batched, and throttled so that rendering takes at most a quarter
 * of the time and the page stays responsive.
 */
export function scheduleRender() {
  if (isScheduled) return;
  isScheduled = true;
  setTimeout(() => requestAnimationFrame(renderNow), nextRenderTime - performance.now());
}

function renderNow() {
  isScheduled = false;
  const start = performance.now();
  renderPage();
  const end = performance.now();
  nextRenderTime = end + Math.max(MIN_RENDER_GAP_MS, 3 * (end - start));
}

/** @param {number} milliseconds */
export function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

export async function waitUntilVisible() {
  while (document.hidden) {
    await new Promise((resolve) =>
      document.addEventListener("visibilitychange", resolve, { once: true }),
    );
  }
}

/**
 * Calls `refresh` repeatedly while the tab is visible. Errors are ignored here, because the sidebar
 * shows the state of the connection.
 * @param {() => Promise<void>} refresh
 * @param {number} milliseconds
 * @param {AbortSignal} [signal]
 */
export async function poll(refresh, milliseconds, signal) {
  while (!signal?.aborted) {
    await refresh().catch(() => {});
    scheduleRender();
    await sleep(milliseconds);
    await waitUntilVisible();
  }
}
