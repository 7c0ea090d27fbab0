// Files that the user takes away.

import { standalone } from "./figure.js";

/** @import { Figure } from "./figure.js" */

/** @param {string} name @param {string} extension @param {Blob | string | null} file A blob, or a data URL. */
export function save(name, extension, file) {
  if (!file) return;
  const href = typeof file === "string" ? file : URL.createObjectURL(file);
  const download = `${name.replace(/[^\p{L}\p{N}=.+-]+/gu, "_").slice(0, 150)}.${extension}`;
  Object.assign(document.createElement("a"), { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @param {Figure} figure @param {"png" | "svg"} format */
export async function savePicture(figure, format) {
  const picture = standalone(figure);
  const { width = null, height = null } = picture.layout;
  const options = { format, width, height, scale: format === "png" ? 2 : 1 };
  save(figure.title, format, await Plotly.toImage(picture, options));
}
