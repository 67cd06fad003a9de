// The picture, the outline of the lips on it, and the mouth crop.

import { $ } from "./common.js";

const OUTER_POINTS = 12; // the rest of the landmarks go round the inside of the lips

export function showSource(source) {
  $("picture").replaceChildren(...(source ? [source.video] : []));
  // A camera is mirrored and fills the panel; a file is shown whole.
  $("stage").classList.toggle("camera", Boolean(source?.isCamera));
  $("outline").setAttribute("preserveAspectRatio", `xMidYMid ${source?.isCamera ? "slice" : "meet"}`);
  $("source-name").textContent = source?.name ?? "";
  clearMouth();
}

export function clearMouth() {
  $("lips").removeAttribute("d"); // which hides the crop too
}

export async function showMouth({ videoWidth: width, videoHeight: height }, { lips, jpeg }) {
  if (!lips) return clearMouth();
  const points = lips.map(([x, y]) => `${x * width},${y * height}`);
  $("outline").setAttribute("viewBox", `0 0 ${width} ${height}`);
  $("lips").setAttribute("d", `M${points.slice(0, OUTER_POINTS)}Z M${points.slice(OUTER_POINTS)}Z`);
  const crop = await createImageBitmap(jpeg);
  $("crop").getContext("2d").drawImage(crop, 0, 0);
  crop.close();
}
