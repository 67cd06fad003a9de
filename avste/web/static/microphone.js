// The microphone in the audio graph, kept free of delay that piles up inside the browser.
//
// Chromium queues a microphone's sound on its way into the graph. Each hiccup of the machine leaves
// that queue longer, and nothing drains it. So a fresh connection is tried now and then, and takes
// over if it is ahead.

const CHECK_MS = 5000;
const FILL_MS = 400; // until an analyser holds only the fresh connection's sound
const MAX_LEAD_S = 0.12;
const MIN_LEAD_S = 0.006; // a change skips this much sound, which less is not worth
const MIN_CORRELATION = 0.9;
const COMPARED_SAMPLES = 1024;
const FADE_S = 0.002;

export class Microphone {
  constructor(context, track) {
    Object.assign(this, { context, track });
    this.output = new GainNode(context);
    this.current = this.connect(1);
    this.timer = setInterval(() => this.check(), CHECK_MS);
  }

  connect(gain) {
    const track = this.track.clone();
    const source = this.context.createMediaStreamSource(new MediaStream([track]));
    const fader = source.connect(new GainNode(this.context, { gain }));
    const analyser = source.connect(new AnalyserNode(this.context, { fftSize: 4096 }));
    fader.connect(this.output);
    return {
      fadeTo: (value) => fader.gain.setTargetAtTime(value, this.context.currentTime, FADE_S),
      samples() {
        const samples = new Float32Array(analyser.fftSize);
        analyser.getFloatTimeDomainData(samples);
        return samples;
      },
      close() {
        track.stop();
        source.disconnect();
        fader.disconnect();
      },
    };
  }

  async check() {
    const pause = () => new Promise((resolve) => setTimeout(resolve, FILL_MS));
    const rate = this.context.sampleRate;
    let spare = this.connect(0);
    await pause();
    const ahead = lead(spare.samples(), this.current.samples(), MAX_LEAD_S * rate);
    if (ahead >= MIN_LEAD_S * rate && this.track.readyState === "live") {
      [this.current, spare] = [spare, this.current];
      this.current.fadeTo(1);
      spare.fadeTo(0);
      await pause();
    }
    spare.close();
  }

  close() {
    clearInterval(this.timer);
    this.current.close();
  }
}

// By how many samples `fresh` has the end of `old` sooner, or 0 if it does not have it.
export function lead(fresh, old, most) {
  const end = old.length - COMPARED_SAMPLES;
  let best = { samples: 0, correlation: MIN_CORRELATION };
  for (let samples = 0; samples <= most; samples++) {
    let product = 0;
    let oldEnergy = 0;
    let freshEnergy = 0;
    for (let index = end; index < old.length; index++) {
      product += old[index] * fresh[index - samples];
      oldEnergy += old[index] ** 2;
      freshEnergy += fresh[index - samples] ** 2;
    }
    const correlation = product / Math.sqrt(oldEnergy * freshEnergy);
    if (correlation > best.correlation) best = { samples, correlation };
  }
  return best.samples;
}
