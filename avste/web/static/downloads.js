// The last minute of each channel, kept in this tab and saved as a WAV file.

import { $, Recent } from "./common.js";
import { CHANNELS } from "./session.js";

const KEPT_S = 60;

export class Downloads {
  constructor(about) {
    this.about = about;
    this.stepS = about.block_samples / about.sample_rate;
    this.steps = new Recent(Math.round(KEPT_S / this.stepS));
    for (const button of $("downloads").children) button.onclick = () => this.save(button.value);
  }

  add(channels) {
    const seconds = Math.floor(this.steps.add(channels).values.length * this.stepS);
    $("kept").textContent = `Only this tab keeps the sound. It has ${seconds} s, as WAV files that line up.`;
    for (const button of $("downloads").children) button.disabled = false;
  }

  save(name) {
    const silence = new Int16Array(this.about.block_samples);
    const blocks = this.steps.values.map((channels) => channels[CHANNELS.indexOf(name)] ?? silence);
    const header = wavHeader(blocks.length * silence.byteLength, this.about.sample_rate);
    const href = URL.createObjectURL(new Blob([header, ...blocks], { type: "audio/wav" }));
    Object.assign(document.createElement("a"), { href, download: `avste-${name}.wav` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }
}

// For mono sound of 16 bits.
function wavHeader(bytes, rate) {
  const u32 = (...values) => new Uint32Array(values);
  const u16 = (...values) => new Uint16Array(values);
  const format = [u32(16), u16(1, 1), u32(rate, 2 * rate), u16(2, 16)];
  return new Blob(["RIFF", u32(36 + bytes), "WAVEfmt ", ...format, "data", u32(bytes)]);
}
