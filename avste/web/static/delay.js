// The delay from a sample's way into the microphone to its way out of the loudspeaker.

import { $, Recent } from "./common.js";

const SMOOTHED_STEPS = 12;

export class Delay {
  constructor(about) {
    this.about = about;
    this.rows = [...$("delay-parts").children].map((row) => {
      const bar = $("delay-bar").appendChild(document.createElement("i"));
      bar.dataset.part = row.dataset.part;
      return { part: row.dataset.part, figure: row.querySelector("b"), bar };
    });
    this.clear();
  }

  clear() {
    this.computeMs = new Recent(SMOOTHED_STEPS);
    this.devicesMs = new Recent(SMOOTHED_STEPS);
    this.show(null);
  }

  // `wait` is the time in samples from a block's end until its answer plays.
  update(wait, devicesMs) {
    const ms = (samples) => (1000 * samples) / this.about.sample_rate;
    const compute = Math.min(this.computeMs.quantile(0.5) ?? 0, ms(wait));
    this.show({
      model: ms(this.about.block_samples) + this.about.lookahead_ms,
      compute,
      buffer: ms(wait) - compute,
      devices: this.devicesMs.add(devicesMs).quantile(0.5),
    });
  }

  show(partsMs) {
    for (const { part, figure, bar } of this.rows) {
      figure.textContent = partsMs ? `${Math.round(partsMs[part])} ms` : "";
      bar.style.flexGrow = partsMs?.[part] ?? 0;
    }
    $("delay").textContent = partsMs ? Math.round(Object.values(partsMs).reduce((a, b) => a + b)) : "–";
  }
}
