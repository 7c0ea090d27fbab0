// This runs in TensorBoard's own page, which asks what tabs there are only when it reloads its data.
// By default it never does. So we ask, and press its button once a tab has got its first record.

const REST_MS = 5000;

async function look() {
  const began = performance.now();
  try {
    if (document.hidden) return;
    /** @type {Record<string, { enabled: boolean }>} */
    const tabs = await (await fetch("data/plugins_listing")).json();
    const isMissing = (/** @type {string} */ name) =>
      tabs[name].enabled &&
      !document.querySelector(`[role=tab] [data-plugin-id="${name}"]`)?.checkVisibility();
    const button = /** @type {HTMLElement | null} */ (document.querySelector(".reload-button"));
    if (Object.keys(tabs).some(isMissing)) button?.click();
  } catch {
    // The server may come back, and our own tab says that it is away.
  } finally {
    setTimeout(look, REST_MS + 10 * (performance.now() - began));
  }
}

setTimeout(look, REST_MS);
