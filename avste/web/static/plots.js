// The last seconds of sound before and after, and what the model did with each token.

import { $, Recent, decibels, levelDb } from "./common.js";

const SHOWN_STEPS = 100;
const LABEL_STEPS = 5; // text changes this rarely, so that it can be read
const COLOURS = ["#0a0e18", "#1b2559", "#1c5d8c", "#17a398", "#8ee08a", "#fdf6b2"];
const ACTIVITIES = {
  passed: "Passing the sound as it is",
  lips: "Cleaning, with the lips",
  audio: "Cleaning, by sound alone",
};

export class Plots {
  constructor(about) {
    this.about = about;
    this.palette = palette();
    this.column = new ImageData(about.hops, about.bands);
    this.clear();
  }

  clear() {
    const { hops, bands } = this.about;
    // Setting its size clears a canvas.
    for (const id of ["before", "after", "tokens"]) {
      Object.assign($(id), { width: SHOWN_STEPS * hops, height: id === "tokens" ? 32 : bands });
    }
    this.steps = 0;
    this.confidence = new Recent(2 * LABEL_STEPS);
  }

  add(step, [raw, enhanced]) {
    const kind = !step.changed ? "passed" : step.lips ? "lips" : "audio";
    const size = step.levels.length / 2;
    this.drawLevels($("before"), step.levels.subarray(0, size));
    this.drawLevels($("after"), step.levels.subarray(size));
    this.drawToken($("tokens"), kind, step.confidence);
    this.confidence.add(step.confidence);
    if (this.steps++ % LABEL_STEPS) return;
    $("before-level").textContent = decibels(levelDb(raw));
    $("after-level").textContent = levelDb(enhanced) < -90 ? "silent" : decibels(levelDb(enhanced));
    const sure = `It is ${Math.round(100 * this.confidence.quantile(0.5))}% sure of its tokens.`;
    const tabs = step.streams > 1 ? ` ${step.streams} tabs share it.` : "";
    this.say(ACTIVITIES[kind], (step.changed ? sure : "The model finds nothing to clean.") + tabs, kind);
  }

  say(activity, detail, kind = "idle") {
    $("activity").textContent = activity;
    $("activity").dataset.kind = kind;
    $("activity-detail").textContent = detail;
    if (kind === "idle") $("before-level").textContent = $("after-level").textContent = "";
  }

  // `levels` is [hops, bands], with the lowest band first.
  drawLevels(canvas, levels) {
    const { hops, bands } = this.about;
    const pixels = new Uint32Array(this.column.data.buffer);
    levels.forEach((level, index) => {
      pixels[(bands - 1 - (index % bands)) * hops + Math.floor(index / bands)] = this.palette[level];
    });
    scroll(canvas, hops).putImageData(this.column, canvas.width - hops, 0);
  }

  drawToken(canvas, kind, confidence) {
    const { hops } = this.about;
    const context = scroll(canvas, hops);
    const key = document.querySelector(`.legend [data-kind="${kind}"]`);
    context.fillStyle = getComputedStyle(key, "::before").backgroundColor;
    context.fillRect(canvas.width - hops + 1, canvas.height, hops - 2, -Math.max(2, confidence * canvas.height));
  }
}

function scroll(canvas, pixels) {
  const context = canvas.getContext("2d");
  context.globalCompositeOperation = "copy";
  context.drawImage(canvas, -pixels, 0);
  context.globalCompositeOperation = "source-over";
  return context;
}

// A pixel for each of 256 levels.
function palette() {
  const context = new OffscreenCanvas(256, 1).getContext("2d");
  const gradient = context.createLinearGradient(0, 0, 256, 0);
  COLOURS.forEach((colour, index) => gradient.addColorStop(index / (COLOURS.length - 1), colour));
  context.fillStyle = gradient;
  context.fillRect(0, 0, 256, 1);
  return new Uint32Array(context.getImageData(0, 0, 256, 1).data.buffer);
}
