export const $ = (id) => document.getElementById(id);

// The value of the chosen radio button in a group.
export const chosen = (id) => $(id).querySelector(":checked").value;

export function choose(id, value) {
  $(id).querySelector(`[value="${value}"]`).checked = true;
  $(id).dispatchEvent(new Event("change"));
}

// Lets a button open a file input, which takes the same file again and again.
export function onFile(buttonId, inputId, handler) {
  $(buttonId).onclick = () => $(inputId).click();
  $(inputId).onchange = () => {
    const [file] = $(inputId).files;
    $(inputId).value = "";
    if (file) handler(file);
  };
}

// The RMS level in dB below full scale, of float or 16-bit samples.
export function levelDb(samples) {
  const power = samples.reduce((sum, sample) => sum + sample * sample, 0) / samples.length;
  const fullScale = samples instanceof Int16Array ? 32768 : 1;
  return 10 * Math.log10(power / fullScale ** 2 + 1e-10);
}

export const decibels = (value) => `${Math.round(value)} dB`.replace("-", "−");

// The latest values of something that is measured at each step.
export class Recent {
  constructor(count) {
    this.count = count;
    this.values = [];
  }

  add(value) {
    if (this.values.push(value) > this.count) this.values.shift();
    return this;
  }

  quantile(share) {
    return this.values.toSorted((a, b) => a - b)[Math.floor(share * (this.values.length - 1))];
  }
}
