// Adds a looping sound to the source's, before the model hears it.

import { $, Recent, choose, chosen, decibels, levelDb, onFile } from "./common.js";
import { notify, withdraw } from "./notices.js";

const MAX_FILE_MB = 50; // a file is decoded whole
const RECORDING_S = 8;
const SILENT_DB = -70;
const SPEECH_STEPS = 125; // the voice's level is that of its loud steps in the last 10 s
const SPEECH_QUANTILE = 0.85;

export class Mixer {
  constructor(about) {
    this.decoder = new OfflineAudioContext(1, 1, about.sample_rate);
    this.sounds = new Map();
    $("mix").onchange = () => this.play();
    $("mix-level").oninput = () => this.setLevel();
    $("record-talker").onclick = () => this.record();
    onFile("choose-sound", "sound-file", (file) => this.useOwn(file, file.name));
    this.attach(null);
  }

  attach(session) {
    this.session = session;
    this.voiceDb = new Recent(SPEECH_STEPS);
    this.player = null;
    $("record-talker").disabled = !session;
    if (session) {
      this.gain = new GainNode(session.context);
      this.gain.connect(session.input);
      this.analyser = session.voice.connect(new AnalyserNode(session.context));
    }
    this.play();
  }

  // Once for each step.
  measureVoice() {
    if (!this.session) return;
    const samples = new Float32Array(this.analyser.fftSize);
    this.analyser.getFloatTimeDomainData(samples);
    this.voiceDb.add(levelDb(samples));
    this.showLevel();
  }

  async play() {
    const name = chosen("mix");
    try {
      if (name !== "none" && !this.sounds.has(name)) {
        this.sounds.set(name, await this.decode(await fetch(`sounds/${name}.wav`)));
      }
    } catch {
      return this.complain("That sound could not be fetched from the server.");
    }
    // The choice or the session may have changed meanwhile.
    this.player?.stop();
    this.player = null;
    const buffer = this.sounds.get(chosen("mix"));
    if (this.session && buffer) {
      this.player = new AudioBufferSourceNode(this.session.context, { buffer, loop: true });
      this.player.connect(this.gain);
      this.player.start();
    }
    this.setLevel();
  }

  setLevel() {
    if (this.session) this.gain.gain.value = 10 ** ($("mix-level").valueAsNumber / 20);
    this.showLevel();
  }

  showLevel() {
    const level = $("mix-level").valueAsNumber;
    const voice = this.voiceDb.quantile(SPEECH_QUANTILE);
    const known = this.player && voice > SILENT_DB;
    $("mix-ratio").textContent = known ? `SNR ≈ ${decibels(voice - level)}` : `${decibels(level)}FS`;
  }

  // Mono, with an RMS of 1; or null, if it is silent.
  async decode(file) {
    const decoded = await this.decoder.decodeAudioData(await file.arrayBuffer());
    const mono = new AudioBuffer({ length: decoded.length, sampleRate: decoded.sampleRate });
    const samples = mono.getChannelData(0);
    const channels = decoded.numberOfChannels;
    for (let channel = 0; channel < channels; channel++) {
      decoded.getChannelData(channel).forEach((sample, index) => (samples[index] += sample / channels));
    }
    const level = levelDb(samples);
    const gain = 10 ** (-level / 20);
    samples.forEach((sample, index) => (samples[index] = gain * sample));
    return level > SILENT_DB ? mono : null;
  }

  async useOwn(file, name) {
    if (file.size > MAX_FILE_MB * 1e6) return this.complain(`${name} is larger than ${MAX_FILE_MB} MB.`);
    const sound = await this.decode(file).catch(() => null);
    if (!sound) return this.complain(`${name} is silent, or has no sound that this browser can read.`);
    withdraw("mix");
    this.sounds.set("own", sound);
    $("own-name").textContent = name;
    $("own").hidden = false;
    choose("mix", "own");
  }

  async record() {
    const { session } = this;
    const button = $("record-talker");
    const label = button.textContent;
    const tap = session.voice.connect(new MediaStreamAudioDestinationNode(session.context));
    const recorder = new MediaRecorder(tap.stream);
    recorder.ondataavailable = ({ data }) => this.session === session && this.useOwn(data, "Your recording");
    recorder.start();
    button.disabled = true;
    for (let left = RECORDING_S; left > 0 && this.session === session; left--) {
      button.textContent = `Speak now: ${left} s`;
      await new Promise((resolve) => setTimeout(resolve, 1000));
    }
    recorder.stop();
    session.voice.disconnect(tap);
    button.textContent = label;
    button.disabled = !this.session;
  }

  complain(text) {
    notify("mix", text, { error: true, forMs: 8000 });
  }
}
