// On the audio thread: cuts the input into blocks, and plays the server's answers.
// Both use one clock, which counts samples, so the wait between them is known exactly.

const samples = (ms) => Math.round((ms * sampleRate) / 1000);

const MAX_WAIT = samples(500); // later answers are not played, so delay cannot pile up
const MARGIN = samples(6);
const SLACK = samples(6); // the wait shrinks only by more than this, since each change skips sound
const RECENT_ANSWERS = 50;
const FADE = samples(3);
const RING = samples(2000);
const CHANNELS = 3; // raw, enhanced, agent

class BlockProcessor extends AudioWorkletProcessor {
  constructor({ processorOptions: { blockSamples } }) {
    super();
    this.block = new Int16Array(blockSamples);
    this.now = 0;
    this.rings = Array.from({ length: CHANNELS }, () => new Float32Array(RING));
    this.times = new Float64Array(RING).fill(NaN); // of the sample that each place holds
    this.roundTrips = [];
    this.wait = 0; // from a block's end until its answer starts to play
    this.playingWait = 0; // follows `wait`, after a fade
    this.gain = 0;
    this.port.onmessage = ({ data: link }) => {
      this.link = link;
      link.onmessage = ({ data }) => this.receive(data);
    };
  }

  receive({ time, sound }) {
    const length = this.block.length;
    const roundTrip = this.now - (time + length);
    for (let index = 0; index < length; index++) {
      const place = (time + index) % RING;
      this.times[place] = time + index;
      for (let channel = 0; channel < CHANNELS; channel++) {
        this.rings[channel][place] = (sound[channel * length + index] ?? 0) / 32768;
      }
    }
    this.adapt(roundTrip);
    this.port.postMessage({ wait: this.wait, late: roundTrip > this.wait });
  }

  // The wait covers all recent round trips but the longest, which may be a lone accident.
  adapt(roundTrip) {
    this.roundTrips = [...this.roundTrips, roundTrip].slice(-RECENT_ANSWERS);
    const [longest, second = longest] = this.roundTrips.toSorted((a, b) => b - a);
    const wanted = Math.min(second + MARGIN, MAX_WAIT);
    if (second > this.wait || wanted < this.wait - SLACK) this.wait = wanted;
  }

  process([[input]], outputs) {
    const length = this.block.length;
    for (let index = 0; index < outputs[0][0].length; index++) {
      this.block[this.now % length] = Math.max(-32768, Math.min(32767, Math.round((input?.[index] ?? 0) * 32768)));
      this.play(outputs, index);
      if (++this.now % length === 0) {
        this.link?.postMessage({ time: this.now - length, block: this.block });
      }
    }
    return true;
  }

  // Fades around each gap and each change of the wait, which would otherwise click.
  play(outputs, index) {
    if (this.gain === 0) this.playingWait = this.wait;
    const time = this.now - this.block.length - this.playingWait;
    const holds = (at) => this.times[at % RING] === at;
    const goesOn = this.playingWait === this.wait && holds(time) && holds(time + FADE);
    this.gain = Math.max(0, Math.min(1, this.gain + (goesOn ? 1 : -1) / FADE));
    for (let channel = 0; channel < CHANNELS; channel++) {
      outputs[channel][0][index] = holds(time) ? this.gain * this.rings[channel][time % RING] : 0;
    }
  }
}

registerProcessor("blocks", BlockProcessor);
